/* Stops and continues a keeper's whole tree, with signals, so that it needs no cgroup. */
#pragma once

#include "execd/base/buf.h"

/* All zeros is a tree that runs. */
struct pause {
    bool active;
    /* Of pid_t. */
    struct buf groups;       /* that we have stopped */
    struct buf left, shared; /* processes that were stopped already, and their groups */
};

/* Returns when all of it has stopped, or else an errno, with all of it running again. */
int pause_begin(struct pause *pause, uint64_t mark);
void pause_end(struct pause *pause, uint64_t mark);
/* For a tree that has gone, or is about to. */
void pause_forget(struct pause *pause);
