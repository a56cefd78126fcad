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
    arena->bytes += 2 * sizeof *item + count * size;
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

bool arena_keep(struct arena *arena, const char **string)
{
    return !*string || (*string = arena_copy(arena, *string, strlen(*string)));
}

size_t strings_bytes(struct strings strings)
{
    size_t bytes = 0;

    for (size_t i = 0; i < strings.count; i++)
        bytes += sizeof(char *) + strlen(strings.items[i]) + 1;
    return bytes;
}

bool arena_keep_strings(struct arena *arena, struct strings *strings)
{
    struct strings given = *strings;

    if (!given.items)
        return true;
    *strings = (struct strings){arena_alloc(arena, strings_bytes(given), 1), 0};
    if (!strings->items)
        return false;
    for (char *text = (char *)(strings->items + given.count); strings->count < given.count;) {
        strings->items[strings->count] = text;
        text = stpcpy(text, given.items[strings->count++]) + 1;
    }
    return true;
}

void arena_done(struct arena *arena)
{
    while (arena->last) {
        struct arena_item *item = arena->last;
        arena->last = item->previous;
        free(item);
    }
    arena->bytes = 0;
}
