/* Whose rights a worker thread has while it does one request's work. */
#pragma once

#include "execd/confine/identity.h"
#include "execd/fs/fs.h"

/* Starts zeroed but for `user`. */
struct actor {
    const char *user; /* as asked for, or NULL */
    bool resolved, has_identity;
    struct identity identity;
    struct identity_loan loan;
};

/*
 * Under the policy's write_paths, it binds the thread to them for good. A user that cannot be had
 * here is ERROR_UNSUPPORTED. Needs actor_leave, also after a failure.
 */
int actor_enter(struct actor *actor, struct arena *arena, const struct policy *policy,
                struct error *err);
void actor_leave(struct actor *actor);

/*
 * For a thread that must keep the daemon's own rights: runs `act` with the policy's, on a thread of
 * its own if there is a policy.
 */
int actor_run_apart(const struct policy *policy, int (*act)(void *arg, struct error *err),
                    void *arg, struct error *err);
