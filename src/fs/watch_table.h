/* The folders of one inotify instance, by the number that the kernel has given each. */
#pragma once

#include "execd/base/buf.h"
#include "execd/fs/place.h"

struct watched {
    int number;
    unsigned round; /* of the last search that came by */
    dev_t device;
    ino_t inode;
    char *path; /* from the root: "" or "/a/b". NULL once it has gone */
};

/* Starts as {.fd = -1}. */
struct watch_table {
    int fd;
    uint32_t more_events; /* for inotify, beyond the changes that are reported */
    unsigned round;
    struct buf items; /* by number */
    size_t gone, path_bytes;
};

int watch_table_open(struct watch_table *table, struct error *err);
/*
 * Watches the folder that `dir` has open, or learns its new path. `shown` is its whole path.
 * Returns 1 if it is new, 0 if not, or -1.
 */
int watch_table_add(struct watch_table *table, int dir, const char *path, const char *shown,
                    struct error *err);
/* Lasts until the table changes. */
struct watched *watch_table_find(const struct watch_table *table, int number);
/* Slow. */
struct watched *watch_table_find_folder(const struct watch_table *table, const struct stat *info);
bool watched_is(const struct watched *watched, const struct stat *info);
void watch_table_drop(struct watch_table *table, struct watched *watched);
/* Drops that folder and all below it. */
void watch_table_drop_tree(struct watch_table *table, struct watched *watched);
/* Drops those that this round's search has not come by. */
void watch_table_drop_unseen(struct watch_table *table);
void watch_table_done(struct watch_table *table);
