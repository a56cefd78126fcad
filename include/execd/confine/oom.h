/*
 * The kernel's out-of-memory killer, at the sandbox's own limit. It counts its kills and does not
 * name its victims to a container, so a command's part in them is inferred.
 */
#pragma once

#include "execd/confine/cgroup.h"

struct oom_watch {
    int version; /* of the cgroup; 0: the machine's count is used */
    int dir, counter;
    uint64_t explained, explained_at_ms; /* the count when a command last took the blame */
};

/* What is known of a tree whose leader has ended. */
struct oom_suspect {
    uint64_t kills_at_start;
    uint64_t touched_bytes; /* by all its members, over all their lives */
    uint64_t peak_bytes;    /* of the largest */
    bool died_of_sigkill;   /* that the daemon did not send */
};

void oom_watch_init(struct oom_watch *watch, const struct cgroup_home *memory);
void oom_watch_done(struct oom_watch *watch);
uint64_t oom_watch_kills(const struct oom_watch *watch);
/* The kills so far have found their victim, and count against no later one. */
void oom_watch_explain(struct oom_watch *watch);
/* Whether the killer has struck that tree. If so, its kills are explained. */
bool oom_watch_blames(struct oom_watch *watch, const struct oom_suspect *suspect);
