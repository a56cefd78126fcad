/* Changes to a file, a folder or a tree, by inotify. */
#pragma once

#include "execd/fs/glob.h"

/* For the paths of one watch's folders. */
#define WATCH_MEMORY_BYTES (16 * MIB)

/* Lasts until the next call. */
struct watch_event {
    enum watch_type {
        WATCH_READY,
        WATCH_CREATE,
        WATCH_WRITE,
        WATCH_REMOVE,
        WATCH_RENAME,
        WATCH_OVERFLOW,
        /* No events: */
        WATCH_PASSED, /* so that each call is short */
        WATCH_QUIET,  /* call again when watch_fd is readable */
        WATCH_END,    /* what was watched has gone */
    } type;
    const char *path, *from; /* or NULL */
    bool is_dir;
};

struct watch;

/* Whether the kernel has inotify. It does not block. */
int watch_available(struct error *err);
/* Borrows `path` and the globs. `*made` needs watch_free, also after a failure. */
int watch_open(struct watch **made, const struct fs *fs, const char *path, bool recursive,
               struct globs exclude, struct error *err);
int watch_fd(const struct watch *watch);
int watch_next(struct watch *watch, struct watch_event *event, struct error *err);
void watch_free(struct watch *watch);
