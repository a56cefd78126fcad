#include <assert.h>
#include <string.h>

#include "log_block.h"

#define HEADER_BYTES sizeof(struct run_header)

const char *const stream_names[] = {"stdout", "stderr", NULL};

struct output_log *output_log_new(struct log_store *store, uint64_t max_bytes)
{
    struct output_log *log = calloc(1, sizeof *log);

    if (!log)
        return NULL;
    log->store = store;
    log->max_bytes = max_bytes;
    log->pin = LOG_NO_PIN;
    list_init(&log->ranked);
    list_append(&store->ranks[LOG_LIVE], &log->ranked);
    return log;
}

static void drop_all(struct output_log *log)
{
    while (log->count)
        block_drop_first(log);
}

void output_log_free(struct output_log *log)
{
    if (!log)
        return;
    drop_all(log);
    list_remove(&log->ranked);
    if (!log->store->bytes ||
        (list_empty(&log->store->ranks[LOG_LIVE]) && log->store->spare_count > 1))
        log_store_drop_spares(log->store);
    free(log->blocks);
    free(log);
}

static struct run_header header_at(const char *data, size_t at)
{
    struct run_header header;

    memcpy(&header, data + at, sizeof header);
    return header;
}

static void advance(struct log_position *position, enum stream stream, const char *data, size_t len)
{
    position->bytes[stream] += len;
    utf8_track(&position->partial[stream], data, len);
}

/* The last block, with room for a header and a byte. */
static struct block *open_block(struct output_log *log)
{
    if (log->count) {
        struct block *last = log->blocks[log->count - 1];
        if (last->size + HEADER_BYTES < LOG_BLOCK_BYTES)
            return last;
        block_seal(last);
    }
    if (log->count == log->capacity) {
        size_t capacity = log->capacity * 2 + 1;
        struct block **blocks = realloc(log->blocks, capacity * sizeof(struct block *));
        if (!blocks)
            return NULL;
        log->blocks = blocks;
        log->capacity = capacity;
    }
    struct block *block = calloc(1, sizeof *block);
    if (!block)
        return NULL;
    list_init(&block->sealed);
    block->log = log;
    block->offset = block->hint_offset = log->end;
    block->before = log->at_end;
    log->blocks[log->count++] = block;
    return block;
}

/* Returns how much it took: 0 for want of memory. */
static size_t add_to_block(struct block *block, enum stream stream, const char *data, size_t len)
{
    struct run_header header = {.stream = (uint16_t)stream};
    bool extends = block->size && header_at(block->data, block->last_run).stream == stream;
    size_t at = block->size + (extends ? 0 : HEADER_BYTES);

    len = min_of(len, LOG_BLOCK_BYTES - at);
    if (!block_grow(block, at + len))
        return 0;
    if (extends)
        header = header_at(block->data, block->last_run);
    else
        block->last_run = block->size;
    header.len = (uint16_t)(header.len + len);
    memcpy(block->data + block->last_run, &header, sizeof header);
    memcpy(block->data + at, data, len);
    block->log->size += at + len - block->size;
    block->size = at + len;
    block->len += len;
    return len;
}

void output_log_append(struct output_log *log, enum stream stream, const char *data, size_t len)
{
    while (len) {
        struct block *block = open_block(log);
        size_t taken = block ? add_to_block(block, stream, data, len) : 0;
        if (!taken) {
            drop_all(log);
            taken = len;
            log->start = log->end + len;
        }
        advance(&log->at_end, stream, data, taken);
        log->end += taken;
        data += taken;
        len -= taken;
    }
}

/* Headers count against the limit, apart from the one that each block needs anyway. */
static bool over_limit_without_first(const struct output_log *log)
{
    return log->size - log->blocks[0]->size - (log->count - 1) * HEADER_BYTES >= log->max_bytes;
}

void output_log_trim(struct output_log *log)
{
    if (log->end > log->max_bytes)
        log->start = max_of(log->start, min_of(log->end - log->max_bytes, log->pin));
    while (log->count && over_limit_without_first(log) && block_evict_first(log))
        ;
    log_store_trim(log);
}

void output_log_pin(struct output_log *log, uint64_t offset)
{
    log->pin = offset;
}

void output_log_finish(struct output_log *log, enum log_rank rank)
{
    if (log->count)
        block_seal(log->blocks[log->count - 1]);
    list_append(&log->store->ranks[rank], &log->ranked);
    output_log_trim(log);
}

uint64_t output_log_start(const struct output_log *log)
{
    return log->start;
}

uint64_t output_log_end(const struct output_log *log)
{
    return log->end;
}

static struct block *find_block(const struct output_log *log, uint64_t offset)
{
    size_t low = 0, high = log->count;

    assert(offset >= log->start && offset < log->end);
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (log->blocks[middle]->offset <= offset)
            low = middle;
        else
            high = middle;
    }
    return log->blocks[low];
}

/*
 * The run at `at`. A command of the daemon's own user may manage to write to the spill file, so a
 * header that does not fit its block counts as a failed disk.
 */
static bool read_run(const struct block *block, const char *data, size_t at, struct log_span *run)
{
    if (!data || at + HEADER_BYTES > block->size)
        return false;
    struct run_header header = header_at(data, at);
    *run = (struct log_span){header.stream, data + at + HEADER_BYTES, header.len};
    return header.stream < STREAM_COUNT && header.len <= block->size - at - HEADER_BYTES;
}

bool output_log_read(struct output_log *log, uint64_t offset, struct log_span *span)
{
    struct block *block = find_block(log, offset);
    const char *data = block_data(block);
    size_t left = (size_t)(block->offset + block->len - offset);

    if (block->hint_offset > offset) {
        block->hint_at = 0;
        block->hint_offset = block->offset;
    }
    while (read_run(block, data, block->hint_at, span)) {
        size_t skip = (size_t)(offset - block->hint_offset);
        if (skip < span->len) {
            span->data += skip;
            span->len = min_of(span->len - skip, left);
            return true;
        }
        block->hint_at += HEADER_BYTES + span->len;
        block->hint_offset += span->len;
    }
    *span = (struct log_span){.len = left};
    return false;
}

struct log_position output_log_position(struct output_log *log, uint64_t offset)
{
    if (offset == log->end)
        return log->at_end;
    const struct block *block = find_block(log, offset);
    struct log_position position = block->before;
    size_t left = (size_t)(offset - block->offset);
    const char *data = left ? block_data(block) : NULL;
    struct log_span run;

    for (size_t at = 0; left && read_run(block, data, at, &run); at += HEADER_BYTES + run.len) {
        size_t len = min_of(left, run.len);
        advance(&position, run.stream, run.data, len);
        left -= len;
    }
    return position;
}
