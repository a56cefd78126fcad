/* A keeper's watch over its tree's limits: by the cgroup's events, or else by polling. */
#pragma once

#include "execd/confine/cgroup.h"
#include "tree.h"
#include "wire.h"

/* All zeros is a tree without limits. */
struct guard {
    struct cgroup cgroup;
    uint64_t polled[LIMIT_COUNT]; /* 0: not that one */
    uint64_t poll_at_ms;
    struct tree_memory tree;
};

/* After the start: takes over the limits that no cgroup holds. */
void guard_begin(struct guard *guard, const struct confinement_rules *rules,
                 const struct enforced *enforced);
/* When guard_poll is due next, or CLOCK_NEVER. */
uint64_t guard_deadline(const struct guard *guard);
enum breach guard_poll(struct guard *guard, uint64_t mark);
/* After a death in the tree, or when cgroup_oom_fd is readable. */
enum breach guard_ask_kernel(struct guard *guard);
/* When the tree is empty. */
void guard_end(struct guard *guard);
