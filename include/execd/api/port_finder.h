/* The address of a port: first a guess, and if that is refused, what the kernel's tables say. */
#pragma once

#include "execd/host/ports.h"

struct port_finder {
    struct address address;

    /* Private. */
    struct ports *ports;
    struct port_query query;
    bool has_asked;
    void (*on_found)(struct port_finder *finder, const struct error *err);
};

/* 1 to 65535, in digits. */
int port_parse(struct bytes text, uint16_t *port, struct error *err);

/* `on_found` comes from the loop, with a new address or the error for the client. */
void port_finder_init(struct port_finder *finder, struct ports *ports, uint16_t port,
                      void (*on_found)(struct port_finder *finder, const struct error *err));
/* After a failure to connect. Either on_found follows, or this gives the error for the client. */
int port_finder_retry(struct port_finder *finder, const struct error *cause, struct error *err);
/* The error for the client, after any other failure. */
int port_finder_blame(const struct port_finder *finder, const struct error *cause,
                      struct error *err);
void port_finder_done(struct port_finder *finder);
