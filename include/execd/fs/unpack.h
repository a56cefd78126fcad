/* A tar or tar.gz stream into a folder. */
#pragma once

#include "execd/fs/glob.h"

/* Waits for the next bytes, which last until the next call. None means the end. */
typedef int unpack_read_fn(void *arg, struct bytes *data, struct error *err);

struct unpack_counts {
    uint64_t members, bytes;
    uint64_t skipped; /* devices */
    uint64_t unowned; /* whose owner or group only root could have restored */
};

/* Makes the folder if need be. After a failure, each file is the old one or whole. */
int unpack(const struct fs *fs, const char *path, unpack_read_fn *read, void *arg,
           struct unpack_counts *counts, struct error *err);

struct exact_request {
    int root; /* open for reading */
    const char *path;
    struct globs exclude;
    const struct stat *spared;
};

/*
 * For what pack_exactly has made: the folder gets its members with their owners, and loses all
 * else. After a failure, a file may be missing or cut short.
 */
int unpack_exactly(const struct fs *fs, const struct exact_request *request, unpack_read_fn *read,
                   void *arg, struct unpack_counts *counts, struct error *err);
