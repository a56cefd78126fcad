/*
 * The descendants of the calling process, found through /proc. Children in the caller's own session
 * are left out with all that is below them: commands always leave it and keepers never do.
 *
 * Signals go to process groups. Every group in a tree lies wholly inside it, and the kernel signals
 * a group in one step, so no fork can slip between two members.
 */
#pragma once

#include "execd/process/record.h"

struct tree_root {
    pid_t keeper, skip_group;
};

/* Ways to narrow the tree; 0 means any. */
struct tree_filter {
    /* The trees of these keepers instead of the caller's. */
    const struct tree_root *roots;
    size_t root_count;
    pid_t session;    /* only children in this session, and what is below them */
    pid_t group;      /* only members of this group */
    pid_t skip_group; /* none of this group */
};

/* Whether a child is in that group, which makes it safe to signal. Needs no /proc. */
bool tree_holds_group(pid_t group);
/* Whether there is a /proc that shows this pid namespace. */
bool tree_searchable(void);
/* Returns how many processes it found, zombies included: 0 without /proc. */
size_t tree_signal(const struct tree_filter *filter, int signal);
/* What the living members have used, and the children that they have reaped. */
struct process_usage tree_measure(void);
