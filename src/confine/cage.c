#include "execd/confine/cage.h"

#include <string.h>
#include <sys/prctl.h>

#include "execd/base/proc.h"
#include "filter.h"
#include "landlock.h"
#include "network.h"

/* A shortage may pass. Anything else means that this sandbox cannot do it. */
static int cannot_enforce(enum restriction restriction, struct error *err)
{
    error_recode(err, ERROR_UNSUPPORTED);
    return error_wrap(err, "cannot enforce %s", restriction_name(restriction));
}

static int prepare_user(struct cage *cage, struct arena *arena, struct error *err)
{
    if (policy_resolve_user(arena, cage->spec->users, &cage->identity, err) == 0)
        return 0;
    if (err->code != ERROR_FORBIDDEN || err->errnum)
        err->code = ERROR_SPAWN_FAILED;
    return -1;
}

static bool lies_within(const char *path, struct strings folders)
{
    for (size_t i = 0; i < folders.count; i++) {
        size_t len = folders.items[i][1] ? strlen(folders.items[i]) : 0;
        if (strncmp(path, folders.items[i], len) == 0 && (!path[len] || path[len] == '/'))
            return true;
    }
    return false;
}

static int prepare_writes(struct cage *cage, struct error *err)
{
    const struct cage_spec *spec = cage->spec;

    /* Only to say so early: the policy's own ruleset holds whatever happens to these paths. */
    for (size_t i = 0; spec->policy_ruleset >= 0 && i < spec->write_paths.count; i++) {
        const char *path = spec->write_paths.items[i];
        scoped_mem char *resolved = realpath(path, NULL);
        if (!lies_within(resolved ? resolved : path, spec->policy_paths))
            return error_set(err, ERROR_FORBIDDEN, "the policy does not allow writing to %.200s",
                             path);
    }
    if (spec->rules.limit_writes && (cage->ruleset = landlock_ruleset(spec->write_paths, err)) < 0)
        return err->code == ERROR_SPAWN_FAILED ? error_wrap(err, "write_paths")
                                               : cannot_enforce(RESTRICT_WRITES, err);
    if (spec->rules.limit_writes || spec->policy_ruleset >= 0)
        cage->enforced.by[RESTRICT_WRITES] = HOLD_LANDLOCK;
    return 0;
}

static int prepare_limit(struct cage *cage, enum restriction limit, struct error *err)
{
    const struct cgroup_home *home = &cage->spec->homes[limit];
    const struct confinement_rules *rules = &cage->spec->rules;
    enum hold *hold = &cage->enforced.by[limit];

    if (!rules->limits[limit])
        return 0;
    if (cgroup_limit(cage->cgroup, home, limit, rules->limits[limit], err) == 0)
        *hold = home->version == 1 ? HOLD_CGROUP1 : HOLD_CGROUP2;
    else if (!rules->best_effort[limit])
        return cannot_enforce(limit, err);
    else
        *hold = limit != LIMIT_CPU && proc_usable() ? HOLD_POLL : HOLD_NONE;
    return 0;
}

int cage_prepare(struct cage *cage, struct arena *arena, const struct cage_spec *spec,
                 struct cgroup *cgroup, struct error *err)
{
    const struct confinement_rules *rules = &spec->rules;
    enum hold *by = cage->enforced.by;

    cage->spec = spec;
    cage->cgroup = cgroup;
    if (prepare_user(cage, arena, err) < 0 || prepare_writes(cage, err) < 0)
        return -1;
    if (rules->limit_capabilities &&
        capability_plan_make(&cage->capabilities, rules->kept_capabilities,
                             spec->users.user ? cage->identity.uid : geteuid(),
                             &by[RESTRICT_CAPABILITIES], err) < 0)
        return cannot_enforce(RESTRICT_CAPABILITIES, err);
    for (int limit = 0; limit < LIMIT_COUNT; limit++) {
        if (prepare_limit(cage, limit, err) < 0)
            return -1;
    }
    if (rules->default_filter)
        by[RESTRICT_SECCOMP] = HOLD_SECCOMP;
    if (rules->no_network || rules->private_network)
        by[RESTRICT_NETWORK] = rules->no_network ? HOLD_SECCOMP : HOLD_NAMESPACE;
    return 0;
}

void cage_done(struct cage *cage)
{
    capability_plan_done(&cage->capabilities);
    close_fd(&cage->ruleset);
}

enum cage_step cage_enter(const struct cage *cage, bool born_in_cgroup)
{
    if (cgroup_join(cage->cgroup, born_in_cgroup) < 0)
        return CAGE_CGROUP;
    if (cage->spec->rules.private_network && network_isolate() < 0)
        return CAGE_NETWORK;
    if (capabilities_bound(&cage->capabilities) < 0)
        return CAGE_CAPABILITIES;
    if (cage->spec->users.user && identity_assume(&cage->identity) < 0)
        return CAGE_USER;
    return capabilities_set(&cage->capabilities) < 0 ? CAGE_CAPABILITIES : CAGE_ENTERED;
}

enum cage_step cage_lock(const struct cage *cage)
{
    const struct cage_spec *spec = cage->spec;
    const int rulesets[] = {spec->policy_ruleset, cage->ruleset};

    if ((spec->filter.len || spec->rules.limit_capabilities ||
         cage->enforced.by[RESTRICT_WRITES]) &&
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return CAGE_NO_NEW_PRIVS;
    for (size_t i = 0; i < COUNT_OF(rulesets); i++) {
        if (rulesets[i] >= 0 && landlock_enter(rulesets[i]) < 0)
            return CAGE_LANDLOCK;
    }
    return spec->filter.len && filter_install(spec->filter) < 0 ? CAGE_SECCOMP : CAGE_ENTERED;
}

int cage_describe(const struct cage *cage, enum cage_step step, int errnum, struct error *err)
{
    static const char *const doings[] = {
        [CAGE_CGROUP] = "limits: join the cgroup",
        [CAGE_NETWORK] = "network: make a network namespace",
        [CAGE_CAPABILITIES] = "capabilities: set them",
        [CAGE_NO_NEW_PRIVS] = "the confinement: set no_new_privs",
        [CAGE_LANDLOCK] = "write_paths: enter the Landlock ruleset",
        [CAGE_SECCOMP] = "the confinement: install a seccomp filter",
    };

    if (step == CAGE_USER)
        error_record_errno(err, errnum, "switch to user %s", cage->spec->users.user);
    else
        error_record_errno(err, errnum, "cannot enforce %s", doings[step]);
    error_recode(err, ERROR_UNSUPPORTED);
    return -1;
}
