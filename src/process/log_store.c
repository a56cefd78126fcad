/* Where blocks live, and whose go when there are too many. */
#include <string.h>

#include "log_block.h"

/* Dropping a log this small frees next to nothing and loses all of it, so it goes last. */
#define SMALL_LOG_BYTES (4 * KIB)

struct log_store *log_store_new(const char *dir, uint64_t max_bytes)
{
    struct log_store *store = calloc(1, sizeof *store);

    if (!store)
        return NULL;
    store->max_bytes = max_bytes;
    list_init(&store->sealed);
    for (size_t rank = 0; rank < LOG_RANKS; rank++)
        list_init(&store->ranks[rank]);
    spill_init(&store->spill, dir, LOG_BLOCK_BYTES);
    return store;
}

void log_store_drop_spares(struct log_store *store)
{
    while (store->spare_count)
        free(store->spares[--store->spare_count]);
    /* While there are blocks, a reader may be holding it. */
    if (!store->bytes) {
        free(store->cache);
        store->cache = NULL;
    }
}

void log_store_free(struct log_store *store)
{
    if (!store)
        return;
    log_store_drop_spares(store);
    free(store->cache);
    free(store);
}

bool log_store_full(const struct log_store *store)
{
    return store->bytes > store->max_bytes || store->sealed_bytes > LOG_MEMORY_BYTES;
}

bool block_grow(struct block *block, size_t size)
{
    struct log_store *store = block->log->store;
    size_t capacity = min_of(max_of(size, block->capacity * 2), LOG_BLOCK_BYTES);
    char *data = NULL;

    if (size <= block->capacity)
        return true;
    if (block->log->count > 1)
        capacity = LOG_BLOCK_BYTES;
    if (!block->data && capacity == LOG_BLOCK_BYTES && store->spare_count) {
        data = store->spares[--store->spare_count];
    } else if (!(data = realloc(block->data, capacity))) {
        return false;
    }
    store->bytes += capacity - block->capacity;
    block->data = data;
    block->capacity = capacity;
    return true;
}

void block_seal(struct block *block)
{
    struct log_store *store = block->log->store;

    /* On disk, a small block would take a whole slot. */
    if (!block->data || block->capacity <= SMALL_LOG_BYTES || !list_empty(&block->sealed))
        return;
    list_append(&store->sealed, &block->sealed);
    store->sealed_bytes += block->capacity;
    block->log->sealed_bytes += block->capacity;
}

static void release_memory(struct block *block)
{
    struct log_store *store = block->log->store;

    if (!list_empty(&block->sealed)) {
        list_remove(&block->sealed);
        store->sealed_bytes -= block->capacity;
        block->log->sealed_bytes -= block->capacity;
    }
    if (block->capacity == LOG_BLOCK_BYTES && store->spare_count < COUNT_OF(store->spares))
        store->spares[store->spare_count++] = block->data;
    else
        free(block->data);
    block->data = NULL;
}

static bool spill_oldest(struct log_store *store)
{
    struct block *block = container_of(store->sealed.next, struct block, sealed);

    if (!spill_write(&store->spill, block->data, block->size, &block->slot))
        return false;
    release_memory(block);
    store->bytes += LOG_BLOCK_BYTES - block->capacity;
    block->capacity = LOG_BLOCK_BYTES;
    return true;
}

const char *block_data(const struct block *block)
{
    struct log_store *store = block->log->store;

    if (block->data)
        return block->data;
    if (store->cached != block) {
        store->cached = NULL;
        if (!store->cache)
            store->cache = malloc(LOG_BLOCK_BYTES);
        if (!store->cache || !spill_read(&store->spill, block->slot, store->cache, block->size))
            return NULL;
        store->cached = block;
    }
    return store->cache;
}

void block_drop_first(struct output_log *log)
{
    struct log_store *store = log->store;
    struct block *block = log->blocks[0];

    if (block->data)
        release_memory(block);
    else if (block->capacity)
        spill_release(&store->spill, block->slot);
    if (store->cached == block)
        store->cached = NULL;
    store->bytes -= block->capacity;
    log->size -= block->size;
    log->start = max_of(log->start, block->offset + block->len);
    memmove(log->blocks, log->blocks + 1, --log->count * sizeof(struct block *));
    free(block);
}

static bool evictable(const struct output_log *log)
{
    return log->count && log->blocks[0]->offset + log->blocks[0]->len <= log->pin;
}

bool block_evict_first(struct output_log *log)
{
    if (!evictable(log))
        return false;
    block_drop_first(log);
    return true;
}

/* The oldest finished log, or else the largest live one, that can give what is short. */
static struct output_log *find_victim(const struct log_store *store, bool for_memory,
                                      uint64_t larger_than)
{
    struct output_log *largest = NULL;

    for (size_t rank = 0; rank < LOG_RANKS; rank++) {
        list_each (node, &store->ranks[rank]) {
            struct output_log *log = container_of(node, struct output_log, ranked);
            if (log->size <= larger_than || (for_memory && !log->sealed_bytes) || !evictable(log))
                continue;
            if (rank != LOG_LIVE)
                return log;
            if (!largest || log->size > largest->size)
                largest = log;
        }
    }
    return largest;
}

static bool evict(struct log_store *store, bool for_memory)
{
    struct output_log *victim = find_victim(store, for_memory, SMALL_LOG_BYTES);

    if (!victim)
        victim = find_victim(store, for_memory, 0);
    return victim && block_evict_first(victim);
}

void log_store_trim(struct output_log *grown)
{
    struct log_store *store = grown->store;

    for (bool progress = true; progress;) {
        progress = (store->bytes > store->max_bytes && evict(store, false)) ||
                   (store->sealed_bytes > LOG_RING_BYTES && spill_oldest(store)) ||
                   (grown->sealed_bytes > LOG_RING_BYTES && block_evict_first(grown)) ||
                   (store->sealed_bytes > LOG_MEMORY_BYTES && evict(store, true));
    }
}
