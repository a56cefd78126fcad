/* A folder as a tar stream, a little at a time. */
#pragma once

#include "execd/fs/walk.h"

struct pack;

/* `*made` needs pack_free, also after a failure. The bytes are appended to `out`. */
int pack_open(struct pack **made, const struct fs *fs, const char *path, struct globs exclude,
              bool gzip, struct buf *out, struct error *err);
/* Before pack_next: adds the root itself, as ".", keeps nanoseconds, and leaves out that folder. */
int pack_exactly(struct pack *pack, const struct stat *spared, struct error *err);
/* Returns 1 while there is more, 0 when the archive is whole, or -1. */
int pack_next(struct pack *pack, struct error *err);
uint64_t pack_members(const struct pack *pack);
void pack_free(struct pack *pack);
