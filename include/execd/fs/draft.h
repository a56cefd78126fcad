/*
 * A file's next contents. Nothing changes until the commit, not even are its folders made. The
 * commit is a rename where that can serve, and otherwise a copy of the whole draft into the file.
 */
#pragma once

#include "execd/base/list.h"
#include "execd/fs/place.h"
#include "execd/fs/temp.h"

/* For a file in whose folder, and in no temporary one, anything can be made. */
#define DRAFT_MEMORY_BYTES (16 * MIB)

struct draft_options {
    struct attributes attributes; /* what is not set stays as the old file has it */
    mode_t new_mode;              /* for a new file without a mode; less the umask */
    bool append;
    bool sync;
    const char *if_match, *if_none_match; /* as those headers; or NULL */
    /* For copies: whatever has the name is replaced, even a link, and nothing of it is kept. */
    bool supplant;
    struct timespec modified; /* only with `supplant` */
};

#define DRAFT_DEFAULTS ((struct draft_options){.attributes = NO_ATTRIBUTES, .new_mode = 0666})

struct name_lock {
    struct list node;
    bool held;
    ino_t folder;
    const char *name;
};

/* All zeros is safe for draft_done. */
struct draft {
    /* After the commit, its `info` is the new file's. */
    struct place place;
    bool created, atomic;

    /* Private. */
    const struct fs *fs;
    struct draft_options options;
    struct temp temp;
    enum {
        DRAFT_BESIDE,
        DRAFT_ELSEWHERE,
        DRAFT_IN_MEMORY
    } kept;
    bool inherits; /* there was an old file, at least at the start */
    uint64_t size, written;
    struct name_lock lock;
};

/* Takes the place. Fails early on all that the commit would fail on if nothing changed. */
int draft_open(struct draft *draft, const struct fs *fs, struct place *place,
               const struct draft_options *options, struct error *err);
/* The same for a path, through links. */
int draft_open_path(struct draft *draft, const struct fs *fs, const char *path,
                    const struct draft_options *options, struct error *err);
/* Keeps the daemon's other writers out from now on, for a draft that is made from the old file. */
int draft_lock(struct draft *draft, struct error *err);
int draft_write(struct draft *draft, const char *data, size_t len, struct error *err);
/* Leaves a hole up to that size. */
void draft_extend(struct draft *draft, uint64_t size);
/* All of a regular file, with its holes. */
int draft_copy(struct draft *draft, int fd, struct error *err);
/* The slow part of a commit with `sync`, for a caller that has something to check after it. */
int draft_sync(struct draft *draft, struct error *err);
int draft_commit(struct draft *draft, struct error *err);
void draft_done(struct draft *draft);
