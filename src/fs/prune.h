/*
 * Removes from a tree what an archive lacks. The archive must be in a walk's order, so that the two
 * can be gone through side by side, with no list of names. It follows no link.
 */
#pragma once

#include "member.h"

/* All zeros is safe for prune_done. */
struct prune {
    struct walk walk;
    const struct stat *spared; /* a folder that stays as it is */
    int event;                 /* that has yet to be dealt with */
    size_t extra_level;        /* 1 + the level of the extra folder that the walk is in, or 0 */
};

int prune_open(struct prune *prune, const struct fs *fs, int root, const char *path,
               struct globs exclude, const struct stat *spared, struct error *err);
/* Removes all before the member, and a folder in its way. Without a member, all the rest. */
int prune_up_to(struct prune *prune, const struct member *member, struct error *err);
void prune_done(struct prune *prune);
