/*
 * The descendants of the calling process, found through /proc. Children in the caller's own session
 * are left out with all that is below them: commands always leave it and keepers never do.
 *
 * Where orphans do not fall to their keeper, or fall to the daemon among other people's, a tree
 * also bears a mark that its members inherit: a huge soft RLIMIT_RSS, which Linux does not enforce.
 *
 * Signals go to process groups. Every group in a tree lies wholly inside it, and the kernel signals
 * a group in one step, so no fork can slip between two members.
 */
#pragma once

#include "execd/base/buf.h"
#include "execd/base/proc.h"
#include "execd/process/record.h"

struct tree_root {
    pid_t keeper, skip_group;
    uint64_t mark;
    pid_t session; /* if set, only the children in this session, and what is below them */
};

/* Ways to narrow the tree; 0 means any. */
struct tree_filter {
    /* The trees of these keepers instead of the caller's. */
    const struct tree_root *roots;
    size_t root_count;
    uint64_t mark;    /* also whatever bears this one */
    pid_t group;      /* only members of this group */
    pid_t skip_group; /* none of this group */
};

struct tasks {
    struct task *items;
    size_t count;
};

/* A mark that no other tree has. */
int tree_make_mark(uint64_t *mark, struct error *err);
/* Async-signal-safe. 0 changes nothing. */
void tree_take_mark(uint64_t mark);

/* Whether a child is in that group, which makes it safe to signal. Needs no /proc. */
bool tree_holds_group(pid_t group);
/* The caller's tree, kept in `found`: parents before their children. Empty without /proc. */
struct tasks tree_members(uint64_t mark, struct buf *found);
/* All zeros is an empty one. `found` needs buf_done. */
struct tree_memory {
    struct buf found;
    pid_t newest_pids[2]; /* at the last two looks, the older first */
    unsigned looks;
};
/* The same for a caller that keeps looking: it mostly reads only the members and the new pids. */
struct tasks tree_members_again(uint64_t mark, struct tree_memory *memory);
/* Whether its pid has not passed to another process, and its group is the same. */
bool tree_still_is(const struct task *member);
/* Signals the member's group if it still is that. Sets errno. */
bool tree_signal_group(const struct task *member, int signal);
/*
 * Returns how many processes it found, zombies included: 0 without /proc, and -1 if it found none
 * but a fault may have hidden some.
 */
int tree_signal(const struct tree_filter *filter, int signal);
/* What the living members have used, and the children that they have reaped. */
struct process_usage tree_measure(uint64_t mark);
