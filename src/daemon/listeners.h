/* The addresses that the flags ask for, and the sockets on them. */
#pragma once

#include <sys/stat.h>

#include "execd/base/address.h"
#include "execd/host/ports.h"
#include "options.h"

#define MAX_LISTENERS PORTS_MAX_OWN

struct listeners {
    struct listening {
        struct address address;
        struct stat file; /* a Unix socket's, or else the socket itself */
    } items[MAX_LISTENERS];
    size_t count;
};

/* Opens all of them, or fails before any has served a request. */
int listeners_open(struct listeners *listeners, const struct options *options, bool has_token,
                   struct http_server *server, struct error *err);
/* Removes the Unix sockets' files. */
void listeners_done(struct listeners *listeners);
