/* A tar or tar.gz stream into a folder. */
#pragma once

#include "execd/fs/fs.h"

/* Waits for the next bytes, which last until the next call. None means the end. */
typedef int unpack_read_fn(void *arg, struct bytes *data, struct error *err);

struct unpack_counts {
    uint64_t members, bytes;
    uint64_t skipped; /* devices */
};

/* Makes the folder if need be. After a failure, each file is the old one or whole. */
int unpack(const struct fs *fs, const char *path, unpack_read_fn *read, void *arg,
           struct unpack_counts *counts, struct error *err);
