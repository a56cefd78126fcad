/* Allocations that are freed together. All zeros is an empty arena; failure gives NULL. */
#pragma once

#include <stddef.h>

struct arena {
    struct arena_item *last;
};

/* Zeroed memory. */
void *arena_alloc(struct arena *arena, size_t count, size_t size);
/* The bytes with a NUL after them. */
char *arena_copy(struct arena *arena, const char *data, size_t len);
/* left, separator and right as one string. */
char *arena_join(struct arena *arena, const char *left, char separator, const char *right);
void arena_done(struct arena *arena);

#define scoped_arena __attribute__((cleanup(arena_done)))
