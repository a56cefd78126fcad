/*
 * The user and the confinement of one command. The daemon writes the spec, the keeper prepares the
 * cage from it, and the child enters it between fork and exec.
 */
#pragma once

#include "execd/confine/capabilities.h"
#include "execd/confine/cgroup.h"
#include "execd/confine/policy.h"

/* With the policy laid under the request. Borrows all that it points to. */
struct cage_spec {
    struct confinement_rules rules;
    struct cgroup_home homes[LIMIT_COUNT];
    struct bytes filter; /* BPF, or empty */
    struct strings write_paths;
    /* With what only the keeper can check, because it may block. */
    struct policy_users users;
    struct strings policy_paths; /* resolved; `write_paths` must lie within them */
    int policy_ruleset;          /* or -1 */
};

/* Starts as {.ruleset = -1}, and needs cage_done whatever happens. */
struct cage {
    const struct cage_spec *spec;
    struct cgroup *cgroup;
    struct identity identity; /* if the spec has a user */
    struct capability_plan capabilities;
    int ruleset;

    struct enforced enforced;
};

enum cage_step {
    CAGE_ENTERED,
    CAGE_CGROUP,
    CAGE_NETWORK,
    CAGE_CAPABILITIES,
    CAGE_USER,
    CAGE_NO_NEW_PRIVS,
    CAGE_LANDLOCK,
    CAGE_SECCOMP,
};

/*
 * Errors have their final code: ERROR_UNSUPPORTED for what cannot be enforced here, ERROR_FORBIDDEN
 * for what the policy refuses, ERROR_BUSY or ERROR_SPAWN_FAILED. The caller removes the cgroup.
 */
int cage_prepare(struct cage *cage, struct arena *arena, const struct cage_spec *spec,
                 struct cgroup *cgroup, struct error *err);
void cage_done(struct cage *cage);

/*
 * In the child, async-signal-safe. They return the step that failed, with errno set. Between them
 * it has its final user; after the second, any call may be denied.
 */
enum cage_step cage_enter(const struct cage *cage, bool born_in_cgroup);
enum cage_step cage_lock(const struct cage *cage);
/* Makes the error for a step that has failed, with a code as for cage_prepare. */
int cage_describe(const struct cage *cage, enum cage_step step, int errnum, struct error *err);
