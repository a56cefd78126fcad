/*
 * Makes members beneath a root, merging with what is there. It follows no link, whether a member or
 * somebody else has made it, so nothing can land outside.
 */
#pragma once

#include "execd/fs/draft.h"
#include "member.h"

/* All zeros is safe for plant_done. */
struct plant {
    struct draft draft; /* of a regular file: the caller fills and commits it */

    bool hasty;       /* a regular file is made under its own name where it can be, as `file` */
    int file;         /* or -1; the caller takes it */
    bool exclusive;   /* a name in use is an error */
    uint64_t unowned; /* folders that were to get an owner and a group, and did not */

    /* Private. */
    const struct fs *fs;
    int root;
    struct trail trail;
    struct buf folder, name; /* the last step's path from the root, and the member's */
    time_t began;
};

/* `root` is borrowed, and open for reading. */
int plant_open(struct plant *plant, const struct fs *fs, int root, struct error *err);
/* Returns 1 if the draft waits for contents. A name with ".." is refused; a leading / is dropped.
 */
int plant_add(struct plant *plant, const struct member *member, struct error *err);
/* Gives the folders that are still open their modes and times. */
int plant_finish(struct plant *plant, struct error *err);
void plant_done(struct plant *plant);
