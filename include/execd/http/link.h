/*
 * A TCP connection that we dial. It keeps only what the kernel has not taken of the last writes,
 * and no input: its owner takes all that one read brings, and pauses it if that was too much.
 *
 * No function here calls the handler, and the handler may free the link.
 */
#pragma once

#include "execd/base/address.h"
#include "execd/base/util.h"

struct event_base;
struct link;

struct link_handler {
    /* `data` is writable, and gone afterwards. */
    void (*on_data)(void *arg, char *data, size_t len);
    /* It has connected, or what did not fit has gone out. */
    void (*on_writable)(void *arg);
    /* Nothing more will arrive: `err` is NULL after an end of file, when writes still work. */
    void (*on_end)(void *arg, const struct error *err);
};

int link_dial(struct event_base *base, const struct address *address,
              const struct link_handler *handler, void *arg, struct link **made, struct error *err);
void link_hand_over(struct link *link, const struct link_handler *handler, void *arg);
void link_free(struct link *link);

/* Once the peer takes no more, writes are dropped. What it has sent is still read. */
void link_write(struct link *link, const struct bytes *parts, size_t count);
bool link_connected(const struct link *link);
/* Whether it is connected, and the kernel has taken all that was written. */
bool link_writable(const struct link *link);
/* What the kernel has, and the peer has not taken. */
size_t link_unsent(const struct link *link);
/* Whether writes are being dropped. */
bool link_broken(const struct link *link);
/* Closes our side, after what has been written. */
void link_shut(struct link *link);
void link_pause(struct link *link, bool paused);
/* When more is expected: a peer without TCP_NODELAY holds it until the last is acknowledged. */
void link_acknowledge(const struct link *link);
/* For one that has rested: whether the peer has neither closed nor said anything. */
bool link_quiet(const struct link *link);
