/*
 * The output log: stdout and stderr in the order read, under one byte offset. Readers are offsets
 * into it. All logs of a store share its budget, its memory and its one spill file.
 *
 * Appending never moves or drops anything; output_log_trim does. So a span can be copied from one
 * log into another, and trimming can wait until it has been.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "execd/base/utf8.h"
#include "execd/base/util.h"

/* No span is longer. */
#define LOG_BLOCK_BYTES (64 * KIB)
/* What a store keeps in memory before it spills, and each of its logs when it cannot spill. */
#define LOG_RING_BYTES MIB
/* What a store that cannot spill keeps in all. */
#define LOG_MEMORY_BYTES (8 * MIB)
#define LOG_NO_PIN UINT64_MAX

enum stream {
    STREAM_STDOUT,
    STREAM_STDERR,
    STREAM_COUNT,
};

/* "stdout", "stderr", NULL */
extern const char *const stream_names[];

/* A full store takes bytes from the logs of the lowest rank first. */
enum log_rank {
    LOG_DELIVERED,
    LOG_FINISHED,
    LOG_LIVE,
    LOG_RANKS,
};

/* Bytes of one stream. `data` is valid until the next read or trim in the same store. */
struct log_span {
    enum stream stream;
    const char *data;
    size_t len;
};

/* Where each stream stood at some offset. */
struct log_position {
    uint64_t bytes[STREAM_COUNT];
    struct utf8_partial partial[STREAM_COUNT];
};

struct log_store;
struct output_log;

/* Borrows `dir`, where it spills; NULL picks a temporary folder. Touches no disk until it must. */
struct log_store *log_store_new(const char *dir, uint64_t max_bytes);
/* After all of its logs. */
void log_store_free(struct log_store *store);
/* Whether pinned bytes keep the store over its budget even after a trim. */
bool log_store_full(const struct log_store *store);

/* A log that keeps its last `max_bytes`. */
struct output_log *output_log_new(struct log_store *store, uint64_t max_bytes);
void output_log_free(struct output_log *log);
/* Cannot fail: with no memory, the log drops what it has and readers see a gap. */
void output_log_append(struct output_log *log, enum stream stream, const char *data, size_t len);
/* Brings the log and its store back within their limits. */
void output_log_trim(struct output_log *log);
/* Nothing from `offset` on is dropped, whatever the limits. The caller bounds how much that is. */
void output_log_pin(struct output_log *log, uint64_t offset);
/* Nothing more will be appended. */
void output_log_finish(struct output_log *log, enum log_rank rank);

/* The oldest offset that is kept, and the one after the newest byte. */
uint64_t output_log_start(const struct output_log *log);
uint64_t output_log_end(const struct output_log *log);
/* For start <= offset < end. False if the disk failed: `len` bytes are then lost. */
bool output_log_read(struct output_log *log, uint64_t offset, struct log_span *span);
/* For start <= offset <= end. */
struct log_position output_log_position(struct output_log *log, uint64_t offset);
