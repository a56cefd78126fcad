/* Patterns in gitignore's syntax, with {a,b}. Matching takes at most pattern times path steps. */
#pragma once

#include "execd/fs/fs.h"

#define MAX_GLOB_BYTES 1024
/* In one list, after {a,b} has been multiplied out. */
#define MAX_GLOBS 256

/* All zeros is a list that matches nothing. */
struct globs {
    struct glob *items;
    size_t count;
};

/* What it makes lasts as long as the arena. */
int globs_compile(struct arena *arena, struct strings patterns, struct globs *globs,
                  struct error *err);
/* The last pattern that fits decides; one that starts with ! says no. `path` is relative. */
bool globs_match(const struct globs *globs, const char *path, bool is_dir);
