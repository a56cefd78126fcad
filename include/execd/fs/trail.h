/*
 * The folders from a root down to where some work is, at any depth. Only the last few stay open;
 * the others are found again through "..", and must prove to be the same.
 */
#pragma once

#include <sys/types.h>

#include "execd/base/buf.h"

/* The first member of its user's own frame. */
struct trail_step {
    int fd;
    dev_t device;
    ino_t inode;
};

/* Starts zeroed but for `frame_size`. */
struct trail {
    size_t frame_size;
    size_t depth;
    struct buf frames;
};

/* Takes `fd`, also when it fails. Gives a zeroed frame, or NULL; earlier frames may move. */
void *trail_push(struct trail *trail, int fd);
/* The frame so many steps above the last. */
void *trail_frame(const struct trail *trail, size_t up);
/* Before a pop: opens the folder above the last. Returns -1 with errno set, ESTALE if it has moved.
 */
int trail_reach_parent(struct trail *trail);
void trail_pop(struct trail *trail);
void trail_done(struct trail *trail);
