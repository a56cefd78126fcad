/* Allocations that are freed together. All zeros is an empty arena; failure gives NULL. */
#pragma once

#include <stdbool.h>

#include "execd/base/util.h"

struct arena {
    struct arena_item *last;
    size_t bytes; /* about what it takes from the allocator */
};

/* Zeroed memory. */
void *arena_alloc(struct arena *arena, size_t count, size_t size);
/* The bytes with a NUL after them. */
char *arena_copy(struct arena *arena, const char *data, size_t len);
/* left, separator and right as one string. */
char *arena_join(struct arena *arena, const char *left, char separator, const char *right);
/* These put a copy in the place of what was borrowed, or NULL if they fail. NULL stays NULL. */
bool arena_keep(struct arena *arena, const char **string);
bool arena_keep_strings(struct arena *arena, struct strings *strings);
/* What such a copy takes. */
size_t strings_bytes(struct strings strings);
void arena_done(struct arena *arena);

#define scoped_arena __attribute__((cleanup(arena_done)))
