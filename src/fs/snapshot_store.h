/* A snapshot is a folder with these two files. It gets its name only when both are on the disk. */
#pragma once

#include <sha2.h>

#include "execd/fs/snapshot.h"

#define MANIFEST_NAME "manifest.json"
#define ARCHIVE_NAME "snapshot.tar.gz"

/* One of its files, for reading. */
int store_open_file(const struct store *store, const char *name, const char *file,
                    struct error *err);
void snapshot_finish_hash(SHA2_CTX *hash, char text[SNAPSHOT_HASH_SIZE]);
