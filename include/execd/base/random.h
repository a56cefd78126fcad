/* Straight from the kernel, with no state here that a clone of the sandbox would share. */
#pragma once

#include <stddef.h>

#include "execd/base/error.h"

/* At most 256 bytes. */
int random_fill(void *bytes, size_t len, struct error *err);
