#include "execd/confine/confiner.h"

#include <poll.h>
#include <string.h>

#include "execd/base/log.h"
#include "filter.h"
#include "landlock.h"

#define STALE_TRIES 200
#define STALE_PAUSE_MS 5

struct confiner {
    struct arena arena;
    struct policy policy;
    struct cgroup_home found[CGROUP_HOME_COUNT], homes[LIMIT_COUNT];
    struct oom_watch oom;
    struct filter_cache filters;
};

static const struct policy no_policy = {.ruleset = -1};

static int find_cgroups(struct confiner *confiner, bool use_cgroups, struct error *err)
{
    if (cgroup_find_homes(&confiner->arena, confiner->found, err) < 0)
        return -1;
    memcpy(confiner->homes, confiner->found, sizeof confiner->homes);
    oom_watch_init(&confiner->oom, &confiner->homes[LIMIT_MEMORY]);
    for (int i = 0; !use_cgroups && i < LIMIT_COUNT; i++)
        confiner->homes[i] = (struct cgroup_home){.path = "the daemon runs with --cgroups off"};
    /* This waits only if a killed daemon has left processes, and only for them to die. */
    for (int tries = 0; confiner_clear_stale(confiner); tries++) {
        if (tries == STALE_TRIES) {
            log_event("confine.stale_cgroup", "effect=\"it stays until the next start\"");
            break;
        }
        (void)poll(NULL, 0, STALE_PAUSE_MS);
    }
    return 0;
}

int confiner_new(const struct policy_request *policy, bool use_cgroups, struct confiner **made,
                 struct error *err)
{
    struct confiner *confiner = malloc(sizeof *confiner);

    if (!confiner)
        return error_no_memory(err);
    *confiner = (struct confiner){.policy = no_policy, .oom = {.dir = -1, .counter = -1}};
    if (policy && policy_init(&confiner->policy, &confiner->arena, policy, err) < 0) {
        confiner_free(confiner);
        return error_wrap(err, "--policy");
    }
    if (find_cgroups(confiner, use_cgroups, err) < 0) {
        confiner_free(confiner);
        return -1;
    }
    *made = confiner;
    return 0;
}

void confiner_free(struct confiner *confiner)
{
    if (!confiner)
        return;
    cgroup_restore_homes(confiner->homes);
    filter_cache_done(&confiner->filters);
    oom_watch_done(&confiner->oom);
    policy_done(&confiner->policy);
    arena_done(&confiner->arena);
    free(confiner);
}

const struct policy *confiner_policy(const struct confiner *confiner)
{
    return &confiner->policy;
}

const struct cgroup_home *confiner_cgroups(const struct confiner *confiner)
{
    return confiner->found;
}

struct oom_watch *confiner_oom(struct confiner *confiner)
{
    return &confiner->oom;
}

bool confiner_clear_stale(const struct confiner *confiner)
{
    return cgroup_clear_stale(confiner->homes);
}

int confiner_plan(struct confiner *confiner, struct arena *arena,
                  const struct cage_request *request, struct cage_spec *spec, struct error *err)
{
    const struct policy *policy = request->without_policy ? &no_policy : &confiner->policy;
    struct confinement wanted;

    if (confinement_parse(arena, request->confinement, &wanted, err) < 0 ||
        policy_apply(policy, request->confinement, &wanted, err) < 0)
        return -1;
    *spec = (struct cage_spec){
        .rules = wanted.rules,
        .write_paths = wanted.write_paths,
        .users = policy_users(policy, request->user),
        .policy_paths = policy->floor.write_paths,
        .policy_ruleset = policy->ruleset,
    };
    memcpy(spec->homes, confiner->homes, sizeof spec->homes);

    bool limit_writes = wanted.rules.limit_writes || policy->ruleset >= 0;
    int parts = (wanted.rules.default_filter ? FILTER_DEFAULT : 0) |
                (wanted.rules.no_network ? FILTER_NO_NETWORK : 0) |
                (limit_writes && !landlock_sees_truncate() ? FILTER_NO_TRUNCATE : 0);
    return parts ? filter_get(&confiner->filters, parts, &wanted.denied, &spec->filter, err) : 0;
}
