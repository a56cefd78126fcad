/*
 * Passes a stream on, inflated if it begins as gzip does. libarchive's own filter checks no
 * checksum, and takes a stream without its last bytes for whole.
 */
#pragma once

#include <zlib.h>

#include "execd/fs/unpack.h"

/* Starts zeroed but for the first three. */
struct gunzip {
    const struct fs *fs;
    unpack_read_fn *read;
    void *arg;

    enum {
        GUNZIP_NEW,
        GUNZIP_PLAIN,
        GUNZIP_INSIDE,
        GUNZIP_BETWEEN,
        GUNZIP_TRAILING
    } state;
    z_stream stream;
    char *block;
};

/* As an unpack_read_fn. */
int gunzip_read(struct gunzip *gunzip, struct bytes *data, struct error *err);
void gunzip_done(struct gunzip *gunzip);
