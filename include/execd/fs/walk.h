/* A tree, one entry at a time: depth first, sorted by name, never through a link. */
#pragma once

#include <dirent.h>
#include <sys/stat.h>

#include "execd/fs/glob.h"
#include "execd/fs/trail.h"

/* All zeros chooses everything. */
struct walk_choice {
    uint64_t depth;
    struct globs include, exclude; /* an excluded folder is not entered */
    bool skip_unreadable;          /* count it, rather than fail */
};

/* All zeros is safe for walk_done. */
struct walk {
    /* The entry that walk_next has come to. These last until its next call. */
    int dir;
    const char *name;
    const char *path;     /* the root's, and from there */
    const char *relative; /* from the root */
    unsigned char type;   /* DT_REG, DT_DIR, ... */

    uint64_t unreadable;

    /* Private. */
    const struct fs *fs;
    struct walk_choice choice;
    struct trail trail;
    struct buf text;
    size_t root_len;
    bool enter;
};

enum walk_event {
    WALK_END,
    WALK_ENTRY,
    WALK_LEFT,   /* the entry is a folder again, after all that is in it; chosen or not */
    WALK_PASSED, /* nothing to show, so that each call is short */
};

/* Fills in the choice of a search: these patterns, and past what cannot be read. */
int walk_choose(struct walk_choice *choice, struct arena *arena, struct strings glob,
                struct strings exclude, struct error *err);
/* The root may be a link to a folder, and is no entry. Anything else is ERROR_INVALID_ARGUMENT. */
int walk_open(struct walk *walk, const struct fs *fs, const char *path,
              const struct walk_choice *choice, struct error *err);
/* The same for a name in a folder, which must not be a link. `path` is for show. */
int walk_open_at(struct walk *walk, const struct fs *fs, int dir, const char *name,
                 const char *path, const struct walk_choice *choice, struct error *err);
/* Returns an event, or -1. */
int walk_next(struct walk *walk, struct error *err);
/* The same, with the lstat of each entry. */
int walk_next_stat(struct walk *walk, struct stat *info, struct error *err);
/* The entry's lstat. Returns 0 if it has gone, or is skipped as unreadable. */
int walk_stat(struct walk *walk, struct stat *info, struct error *err);
/* For a call on the entry that has failed: 0 if it has gone or is skipped as unreadable, else -1.
 */
int walk_excuse(struct walk *walk, int errnum, struct error *err);
/* Leaves out what is in the folder that the walk has come to. */
void walk_skip(struct walk *walk);
/* How many folders lie between the root and the entry. */
size_t walk_level(const struct walk *walk);
void walk_done(struct walk *walk);
