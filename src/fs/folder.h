/*
 * The names in one folder, in the order of their bytes. One that is too large to hold is read
 * again for each part.
 */
#pragma once

#include "execd/base/buf.h"
#include "execd/fs/fs.h"

#define FOLDER_MEMORY_BYTES (6 * MIB)

/* All zeros is one that has not been read yet. */
struct folder {
    struct buf records; /* each a DT_ type, a name and a NUL */
    char **sorted;
    size_t count, next;
    bool complete; /* no name comes after these */
};

/* Gives the next record, which lasts until the next call, or NULL at the end. Returns an errno. */
int folder_next(struct folder *folder, const struct fs *fs, int fd, const char **record);
void folder_done(struct folder *folder);
