/* Which process holds a socket: only its descriptors in /proc can tell. */
#pragma once

#include "execd/host/ports.h"

/* As a listener's `pid`, it asks for the owner. */
#define OWNER_WANTED (-1)

/* May block. Changes the table's order. */
void owners_find(struct port_table *table);
