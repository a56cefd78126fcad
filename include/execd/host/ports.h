/*
 * Who listens in the daemon's network namespace. The kernel's tables are read on a thread, once for
 * all who have asked since the last time.
 */
#pragma once

#include "execd/base/address.h"
#include "execd/process/supervisor.h"

#define PORTS_MAX_OWN 16
#define PORTS_MAX_LISTED 4096
#define PORT_COMMAND_SIZE 256

struct ports;

struct port_listener {
    struct address address;
    bool udp;
    enum {
        STACKS_UNKNOWN, /* or it is not [::] */
        STACKS_V6,
        STACKS_BOTH,
    } stacks;
    bool own; /* the daemon's */
    uint64_t inode;
    struct address dial; /* `len` is 0 unless it is TCP, at an address of this machine */

    /* If owners were asked for, and can be seen; else 0 and empty. */
    pid_t pid;
    char command[PORT_COMMAND_SIZE];
    char process_id[PROCESS_ID_MAX + 1];
    struct lineage lineage;
};

/* By port, and then TCP first. It may hold more than was asked for. */
struct port_table {
    struct port_listener *items;
    size_t count;
    uint64_t took_ms;
    bool truncated; /* the ports that were asked for by number are whole all the same */
};

/* Starts zeroed but for the first three. */
struct port_query {
    uint16_t port; /* 0 for all */
    bool owners;
    /* From the loop, with one of the two. The table lasts for the call. */
    void (*on_answer)(struct port_query *query, const struct port_table *table,
                      const struct error *err);
    struct list node;
};

struct ports *ports_new(struct event_base *base, struct supervisor *supervisor);
/* After the last query has been cancelled, and before the supervisor goes. */
void ports_free(struct ports *ports);

/* One of the daemon's own TCP listeners, before the first query. */
void ports_add_own(struct ports *ports, uint16_t port, uint64_t inode);
bool ports_is_own(const struct ports *ports, uint16_t port);
/* How the tables can be read here, or NULL. */
const char *ports_source(void);

int ports_ask(struct ports *ports, struct port_query *query, struct error *err);
/* Also for one that is not waiting. */
void ports_cancel(struct port_query *query);
/* Where to try first: where the port was a moment ago, or else 127.0.0.1. */
struct address ports_guess(const struct ports *ports, uint16_t port);
void ports_remember(struct ports *ports, const struct address *address);
