/* The kernel's tables of listening sockets. */
#pragma once

#include "execd/host/ports.h"

/* Only `address`, `udp`, `stacks` and `inode` are set. */
typedef void socket_fn(void *arg, const struct port_listener *listener);

/* May block. */
int sockets_each(socket_fn *found, void *arg, struct error *err);
/* One line of /proc/net/tcp or its kin. Returns the socket's state, or 0. */
unsigned socket_parse_line(const char *line, struct port_listener *listener);
