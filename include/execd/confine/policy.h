/* A floor under every process, which a request can tighten and never loosen. */
#pragma once

#include <sys/stat.h>

#include "execd/confine/confinement.h"
#include "execd/confine/identity.h"

/* As a policy file has it. */
struct policy_request {
    const char *user;
    struct confinement_request confinement;
};

/* Starts as {.ruleset = -1}, which is no policy, and needs policy_done whatever happens. */
struct policy {
    const char *user;         /* or NULL */
    bool unprivileged;        /* its user is not root */
    struct confinement floor; /* its write_paths are resolved */
    /* Made once, so that replacing one of the paths with a link gains a command nothing. */
    int ruleset;
    struct stat *write_files; /* what those paths were then */
};

struct policy_users {
    const char *user;    /* to act as, or NULL */
    const char *ceiling; /* or NULL; `user` may have no more than this one */
};

/* Looks up the user and opens the paths, which may block. Copies what it keeps to the arena. */
int policy_init(struct policy *policy, struct arena *arena, const struct policy_request *request,
                struct error *err);
void policy_done(struct policy *policy);
/* Whether it asks for anything at all. */
bool policy_is_set(const struct policy *policy);
/* For a request that names `user`, or NULL. */
struct policy_users policy_users(const struct policy *policy, const char *user);
/* May block. Fills `identity` if there is a user. One above the ceiling is ERROR_FORBIDDEN. */
int policy_resolve_user(struct arena *arena, struct policy_users users, struct identity *identity,
                        struct error *err);

/* Holds the calling thread, for good, to the write_paths. */
int policy_bind_thread(const struct policy *policy, struct error *err);
/*
 * Adds the floor to `parsed`, which came from `request`, except for write_paths: the two rulesets
 * are entered one after the other. A request for more than the floor allows is ERROR_FORBIDDEN.
 */
int policy_apply(const struct policy *policy, const struct confinement_request *request,
                 struct confinement *parsed, struct error *err);
