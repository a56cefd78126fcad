/* An unlinked file of equal slots. It exists only while a slot is in use. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "execd/base/buf.h"

struct spill {
    const char *dir; /* or NULL */
    size_t slot_bytes;
    int fd;
    uint32_t slots, used;
    struct buf free_slots; /* a stack of uint32_t */
    uint64_t retry_at_ms;
    bool failing;
};

void spill_init(struct spill *spill, const char *dir, size_t slot_bytes);
bool spill_write(struct spill *spill, const char *data, size_t len, uint32_t *slot);
bool spill_read(const struct spill *spill, uint32_t slot, char *data, size_t len);
void spill_release(struct spill *spill, uint32_t slot);
