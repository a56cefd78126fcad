/* Listeners as JSON, for every dialect that shows them. */
#pragma once

#include "execd/base/buf.h"
#include "execd/host/ports.h"

/* The members, into an object that is open. */
void port_listener_write(struct buf *out, const struct port_listener *listener);
/* An object with `items`. */
void port_table_write(struct buf *out, const struct port_table *table);
