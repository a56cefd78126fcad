#include "execd/base/arena.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

struct arena_item {
    struct arena_item *previous;
    max_align_t data[];
};

void *arena_alloc(struct arena *arena, size_t count, size_t size)
{
    if (size && count > SIZE_MAX / 2 / size)
        return NULL;
    struct arena_item *item = calloc(1, sizeof *item + count * size);
    if (!item)
        return NULL;
    item->previous = arena->last;
    arena->last = item;
    return item->data;
}

char *arena_copy(struct arena *arena, const char *data, size_t len)
{
    char *copy = arena_alloc(arena, len + 1, 1);

    if (copy && len)
        memcpy(copy, data, len);
    return copy;
}

char *arena_join(struct arena *arena, const char *left, char separator, const char *right)
{
    char *joined = arena_alloc(arena, strlen(left) + strlen(right) + 2, 1);

    if (joined) {
        char *end = stpcpy(joined, left);
        *end++ = separator;
        (void)stpcpy(end, right);
    }
    return joined;
}

void arena_done(struct arena *arena)
{
    while (arena->last) {
        struct arena_item *item = arena->last;
        arena->last = item->previous;
        free(item);
    }
}
