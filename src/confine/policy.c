#include "execd/confine/policy.h"

#include <inttypes.h>
#include <string.h>
#include <sys/prctl.h>

#include "execd/confine/capabilities.h"

#include "landlock.h"

#define refuse(err, ...) error_set(err, ERROR_FORBIDDEN, "the policy " __VA_ARGS__)

static int take_user(struct policy *policy, struct arena *arena, const char *user,
                     struct error *err)
{
    struct identity identity;

    if (identity_check(user, err) < 0 || identity_resolve(arena, user, &identity, err) < 0)
        return -1;
    policy->unprivileged = identity.uid != 0;
    policy->user = arena_copy(arena, user, strlen(user));
    return policy->user ? 0 : error_no_memory(err);
}

static int take_paths(struct policy *policy, struct arena *arena, struct error *err)
{
    struct strings paths = policy->floor.write_paths;

    if (!(policy->write_files = arena_alloc(arena, paths.count, sizeof(struct stat))))
        return error_no_memory(err);
    for (size_t i = 0; i < paths.count; i++) {
        scoped_mem char *resolved = realpath(paths.items[i], NULL);
        if (!resolved || stat(resolved, &policy->write_files[i]) < 0)
            return error_errno(err, errno, "write_paths: %s", paths.items[i]);
        if (!(paths.items[i] = arena_copy(arena, resolved, strlen(resolved))))
            return error_no_memory(err);
    }
    policy->ruleset = landlock_ruleset(paths, err);
    return policy->ruleset < 0 ? error_wrap(err, "cannot enforce write_paths") : 0;
}

int policy_init(struct policy *policy, struct arena *arena, const struct policy_request *request,
                struct error *err)
{
    if (confinement_parse(arena, &request->confinement, &policy->floor, err) < 0 ||
        (request->user && take_user(policy, arena, request->user, err) < 0))
        return -1;
    return policy->floor.rules.limit_writes ? take_paths(policy, arena, err) : 0;
}

void policy_done(struct policy *policy)
{
    close_fd(&policy->ruleset);
}

bool policy_is_set(const struct policy *policy)
{
    static const struct confinement_rules none;

    return policy->user || memcmp(&policy->floor.rules, &none, sizeof none) != 0;
}

/* Whether its user could become any other by itself, so that naming one loosens nothing. */
static bool allows_any_user(const struct policy *policy)
{
    const uint64_t switching = UINT64_C(1) << CAP_SETUID | UINT64_C(1) << CAP_SETGID;
    const struct confinement_rules *floor = &policy->floor.rules;

    return !policy->user ||
           (!policy->unprivileged &&
            (!floor->limit_capabilities || (floor->kept_capabilities & switching) == switching));
}

struct policy_users policy_users(const struct policy *policy, const char *user)
{
    return (struct policy_users){user ? user : policy->user,
                                 user && !allows_any_user(policy) ? policy->user : NULL};
}

int policy_resolve_user(struct arena *arena, struct policy_users users, struct identity *identity,
                        struct error *err)
{
    struct identity ceiling;

    if (users.user && identity_resolve(arena, users.user, identity, err) < 0)
        return -1;
    if (!users.ceiling)
        return 0;
    if (identity_resolve(arena, users.ceiling, &ceiling, err) < 0)
        return -1;
    return identity_within(identity, &ceiling)
               ? 0
               : refuse(err, "allows only user %.100s", users.ceiling);
}

int policy_bind_thread(const struct policy *policy, struct error *err)
{
    if (policy->ruleset >= 0 &&
        (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || landlock_enter(policy->ruleset) < 0))
        return error_errno(err, errno, "cannot enforce write_paths");
    return 0;
}

static int apply_limit(const struct confinement_rules *floor, enum restriction limit,
                       struct confinement_rules *rules, struct error *err)
{
    uint64_t most = floor->limits[limit], asked = rules->limits[limit];

    if (!most)
        return 0;
    if (asked > most && limit == LIMIT_CPU)
        return refuse(err, "limits cpus to %g", (double)most / CPU_PERIOD_US);
    if (asked > most)
        return refuse(err, "limits %s to %" PRIu64, restriction_name(limit), most);
    rules->best_effort[limit] = floor->best_effort[limit] && (!asked || rules->best_effort[limit]);
    rules->limits[limit] = asked ? asked : most;
    return 0;
}

static int apply_capabilities(const struct policy *policy, struct confinement_rules *rules,
                              struct error *err)
{
    const struct confinement_rules *floor = &policy->floor.rules;
    uint64_t beyond = rules->kept_capabilities & ~floor->kept_capabilities;
    char name[CAPABILITY_NAME_SIZE];

    /* For a user other than root, to keep a capability is to be given it. */
    if (beyond && (floor->limit_capabilities || policy->unprivileged))
        return refuse(err, "does not allow the capability %s", capabilities_first(beyond, name));
    if (!rules->limit_capabilities) {
        rules->limit_capabilities = floor->limit_capabilities;
        rules->kept_capabilities = floor->kept_capabilities;
    }
    return 0;
}

int policy_apply(const struct policy *policy, const struct confinement_request *request,
                 struct confinement *parsed, struct error *err)
{
    const struct confinement_rules *floor = &policy->floor.rules;
    struct confinement_rules *rules = &parsed->rules;

    for (int limit = 0; limit < LIMIT_COUNT; limit++) {
        if (apply_limit(floor, limit, rules, err) < 0)
            return -1;
    }
    if (floor->default_filter && request->seccomp.profile && !rules->default_filter)
        return refuse(err, "requires a seccomp filter");
    rules->default_filter |= floor->default_filter;
    for (int i = 0; i < policy->floor.denied.count; i++) {
        if (denied_calls_add(&parsed->denied, policy->floor.denied.numbers[i], err) < 0)
            return -1;
    }
    if (floor->no_network && rules->private_network)
        return refuse(err, "allows no network, not even loopback");
    /* "none" over "loopback" keeps the namespace, which also hides abstract Unix sockets. */
    rules->no_network |= floor->no_network;
    rules->private_network |= floor->private_network;
    return apply_capabilities(policy, rules, err);
}
