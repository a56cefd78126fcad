/*
 * Snapshots of folders, kept in the state folder. Call these with the daemon's own rights: they
 * read and write the tree with the policy's.
 */
#pragma once

#include "execd/base/buf.h"
#include "execd/base/json_parser.h"
#include "execd/fs/unpack.h"

#define SNAPSHOT_FORMAT 1
#define MAX_SNAPSHOTS 1000
#define SNAPSHOT_HASH_SIZE 65

/* What its manifest says. Starts zeroed, and needs snapshot_done. */
struct snapshot {
    const char *name, *path, *created_at;
    struct strings exclude;
    uint64_t size_bytes, members;
    char sha256[SNAPSHOT_HASH_SIZE];
    struct arena arena;
    cJSON *json;
};

/* Starts as STORE_NONE, and needs store_done whatever happens. */
struct store {
    const struct fs *fs;
    int dir;           /* of the snapshots; -1 if there is none yet */
    struct stat state; /* the state folder */
};

#define STORE_NONE ((struct store){.dir = -1})

/* `state_dir` may be NULL for the default. */
int store_open(struct store *store, const struct fs *fs, const char *state_dir, bool make,
               struct error *err);
void store_done(struct store *store);
/* Sorted, each ended by NUL. Returns how many, or -1. */
int store_names(const struct store *store, struct buf *names, struct error *err);
int store_delete(const struct store *store, const char *name, struct error *err);

int snapshot_check_name(const char *name, struct error *err);
/* Reads the manifest. Borrows `name`. */
int snapshot_read(const struct store *store, const char *name, struct snapshot *snapshot,
                  struct error *err);
/* The manifest, as an object. */
void snapshot_write(struct buf *out, const struct snapshot *snapshot);
void snapshot_done(struct snapshot *snapshot);

/* For one that has `name`, `path` and `exclude`. Fills in the rest. */
int snapshot_create(const struct store *store, struct snapshot *snapshot, struct error *err);
/* For one that has been read. `path` is NULL for its own. */
int snapshot_restore(const struct store *store, const struct snapshot *snapshot, const char *path,
                     struct unpack_counts *counts, struct error *err);
