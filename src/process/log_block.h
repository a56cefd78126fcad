/*
 * What log.c and log_store.c share. A log is a row of blocks. A block is a row of runs, each a
 * header and some bytes of one stream, so the stream index spills along with the bytes and memory
 * stays flat however often the streams alternate.
 */
#pragma once

#include "execd/base/list.h"
#include "execd/process/log.h"
#include "spill.h"

struct run_header {
    uint16_t stream;
    uint16_t len;
};

struct block {
    struct list sealed; /* in the store's queue while it is complete and in memory */
    struct output_log *log;
    uint64_t offset;
    struct log_position before;
    size_t len;  /* output bytes */
    size_t size; /* with headers */
    size_t capacity;
    char *data; /* NULL once spilled */
    uint32_t slot;
    size_t last_run;
    /* The run that was read last, so that a reader does not walk each block over and over. */
    size_t hint_at;
    uint64_t hint_offset;
};

struct output_log {
    struct list ranked; /* in the store's list for its rank */
    struct log_store *store;
    uint64_t max_bytes, pin;
    uint64_t start, end;
    struct log_position at_end;
    struct block **blocks;
    size_t count, capacity;
    uint64_t size;       /* of all blocks */
    size_t sealed_bytes; /* of those in the store's queue */
};

struct log_store {
    uint64_t max_bytes, bytes;
    struct list sealed; /* oldest first */
    size_t sealed_bytes;
    struct list ranks[LOG_RANKS];
    struct spill spill;
    const struct block *cached;
    char *cache;
    /* musl's malloc goes to the kernel for each block, and one read of a pipe fills several. */
    char *spares[8];
    size_t spare_count;
};

/* log_store.c */
/* Gives a block that is still open room for at least `size` bytes. */
bool block_grow(struct block *block, size_t size);
/* The block will not change any more, so it may spill. */
void block_seal(struct block *block);
/* NULL if the disk failed. */
const char *block_data(const struct block *block);
/* Drops the log's oldest block, pinned or not. */
void block_drop_first(struct output_log *log);
/* The same unless it is pinned. */
bool block_evict_first(struct output_log *log);
/* After a burst, one kept block would keep the whole MiB that musl has cut it from. */
void log_store_drop_spares(struct log_store *store);
/* Spills and evicts until the store is within its limits. `grown` has just taken more. */
void log_store_trim(struct output_log *grown);
