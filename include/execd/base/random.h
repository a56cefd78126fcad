/* Straight from the kernel. */
#pragma once

#include <stddef.h>

#include "execd/base/error.h"

/*
 * On the loop; at most 32 bytes. A clone of a virtual machine may share the kernel's state too, so
 * the time, and all that has been stirred in, go into these as well.
 */
int random_id(void *bytes, size_t len, struct error *err);
void random_stir(const void *data, size_t len);
/* At most 256 bytes. */
int random_fill(void *bytes, size_t len, struct error *err);
