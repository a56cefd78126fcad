/*
 * The cgroups of one command: one in each hierarchy that holds one of its limits, directly beneath
 * the daemon's own. Its keeper makes them, holds a lock on each and removes them. So one that
 * nobody has locked is stale, whichever daemon and pid namespace it came from.
 */
#pragma once

#include <sys/types.h>

#include "execd/confine/confinement.h"

#define CGROUP_NAME_SIZE 24

/* Where the cgroups for a limit go: the daemon's own, in the hierarchy that has the controller. */
struct cgroup_home {
    int version;      /* 1 or 2; 0 if there is none */
    const char *path; /* or with none, why not */
    bool is_top;      /* of the cgroup namespace */
};

/* After the limits' homes comes the one that counts CPU time, which version 1 may keep apart. */
#define CGROUP_CPU_TIME LIMIT_COUNT
#define CGROUP_HOME_COUNT (LIMIT_COUNT + 1)

/* Only looks. */
int cgroup_find_homes(struct arena *arena, struct cgroup_home homes[CGROUP_HOME_COUNT],
                      struct error *err);
/* Kills what is in stale cgroups and removes them. Returns whether one has yet to empty. */
bool cgroup_clear_stale(const struct cgroup_home homes[LIMIT_COUNT]);
/* Takes back what making room for version 2 cgroups has changed, unless it is still needed. */
void cgroup_restore_homes(const struct cgroup_home homes[LIMIT_COUNT]);

/* All zeros is none. */
struct cgroup {
    size_t count;
    struct cgroup_dir {
        int version;
        int parent, fd;
        dev_t hierarchy;
        char name[CGROUP_NAME_SIZE];
    } dirs[LIMIT_COUNT];
    const struct cgroup_dir *memory; /* the one that holds a memory limit */
    /* In version 1: counts of the times that it, and that its parent, ran out of memory. */
    struct oom_alarm {
        int fd;
        uint64_t count;
    } own, outer;
};

enum cgroup_oom {
    CGROUP_OOM_NONE,
    CGROUP_OOM_OWN,   /* its own limit was reached */
    CGROUP_OOM_OUTER, /* a member was killed for the sandbox's */
};

/* May block. `value` is as in struct confinement_rules. */
int cgroup_limit(struct cgroup *cgroup, const struct cgroup_home *home, enum restriction limit,
                 uint64_t value, struct error *err);
/* The version 2 cgroup, for CLONE_INTO_CGROUP, or -1. */
int cgroup_unified_fd(const struct cgroup *cgroup);
/* Moves the caller in. Async-signal-safe; returns -1 with errno set. */
int cgroup_join(const struct cgroup *cgroup, bool born_in_unified);
/* Turns readable when the memory may have run out; -1 where the kernel kills the tree itself. */
int cgroup_oom_fd(const struct cgroup *cgroup);
enum cgroup_oom cgroup_oom(struct cgroup *cgroup);
void cgroup_kill(const struct cgroup *cgroup);
/* Waits briefly for what is still in there. Leaves none. */
void cgroup_remove(struct cgroup *cgroup);
