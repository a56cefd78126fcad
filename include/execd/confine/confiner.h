/* What the daemon keeps in order to confine commands: the policy, its cgroups, compiled filters. */
#pragma once

#include "execd/confine/cage.h"
#include "execd/confine/oom.h"
#include "execd/confine/policy.h"

struct confiner;

/* `policy` may be NULL. Clears away the cgroups of daemons that were killed. */
int confiner_new(const struct policy_request *policy, bool use_cgroups, struct confiner **made,
                 struct error *err);
/* After the last command has gone. */
void confiner_free(struct confiner *confiner);

const struct policy *confiner_policy(const struct confiner *confiner);
/* The daemon's own CGROUP_HOME_COUNT, whether or not limits may use them. */
const struct cgroup_home *confiner_cgroups(const struct confiner *confiner);
struct oom_watch *confiner_oom(struct confiner *confiner);
/* For the cgroups of a keeper that was killed. Returns whether one has yet to empty. */
bool confiner_clear_stale(const struct confiner *confiner);

/* What one command is asked to be. */
struct cage_request {
    const char *user; /* or NULL */
    const struct confinement_request *confinement;
    bool without_policy; /* only for what runs no program */
};

/* Does not block. The spec borrows from the request, the arena and, until the next call, from here.
 */
int confiner_plan(struct confiner *confiner, struct arena *arena,
                  const struct cage_request *request, struct cage_spec *spec, struct error *err);
