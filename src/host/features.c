#include "execd/host/features.h"

#include <string.h>

#include "execd/process/trial.h"

static const char *no_names[1];

static const struct probe {
    const char *name;
    enum restriction shown_by;
    struct confinement_request request;
    const char *via; /* for one that is no restriction */
} probes[FEATURE_COUNT] = {
    {"cgroup_memory", LIMIT_MEMORY, .request = {.limits.memory_bytes = 64 * MIB}},
    {"cgroup_cpu", LIMIT_CPU, .request = {.limits.cpus = 1}},
    {"cgroup_pids", LIMIT_PIDS, .request = {.limits.pids = 16}},
    {"seccomp", RESTRICT_SECCOMP, .request = {.seccomp.profile = "default", .network = "none"}},
    {"landlock", RESTRICT_WRITES, .request = {.write_paths.items = no_names}},
    {"network_namespace", RESTRICT_NETWORK, .request = {.network = "loopback"}},
    {"drop_capabilities", RESTRICT_CAPABILITIES, .request = {.capabilities.items = no_names}},
    {.name = "switch_user", .via = "setuid"},
    {.name = "pty", .via = "devpts"},
};

struct features {
    struct supervisor *supervisor;
    struct feature_state states[FEATURE_COUNT];
    int known; /* they are tried in order, and one at a time: processes may be scarce */
    struct trial *trial;
    bool failed;
    struct error failure;
};

static void try_next(struct features *features);

static void on_trial_done(void *arg, const struct enforced *enforced, const struct error *err)
{
    struct features *features = arg;
    struct feature_state *state = &features->states[features->known];
    const struct probe *probe = &probes[features->known];

    trial_free(features->trial);
    features->trial = NULL;
    if (!err) {
        state->via = probe->via ? probe->via : hold_name(enforced->by[probe->shown_by]);
    } else if (err->code != ERROR_UNSUPPORTED || !(state->reason = strdup(err->message))) {
        features->failed = true;
        features->failure = *err;
        return;
    }
    if (++features->known < FEATURE_COUNT)
        try_next(features);
}

static void try_next(struct features *features)
{
    struct trial_request request = {
        .cage = {.confinement = &probes[features->known].request, .without_policy = true},
        .terminal = features->known == FEATURE_PTY};

    if (features->known == FEATURE_SWITCH_USER)
        request.cage.user = geteuid() == 65534 ? "65533:65533" : "65534:65534";
    features->failed = trial_start(features->supervisor, &request, on_trial_done, features,
                                   &features->trial, &features->failure) < 0;
}

int features_probe(struct features *features, struct error *err)
{
    if (features->known == FEATURE_COUNT)
        return 1;
    if (!features->trial && !features->failed)
        try_next(features);
    if (!features->failed)
        return 0;
    features->failed = false;
    return error_set(err, ERROR_BUSY, "cannot probe %s just now: %.400s",
                     probes[features->known].name, features->failure.message);
}

const struct feature_state *features_state(const struct features *features, enum feature feature)
{
    return &features->states[feature];
}

const char *feature_name(enum feature feature)
{
    return probes[feature].name;
}

struct features *features_new(struct supervisor *supervisor)
{
    struct features *features = calloc(1, sizeof *features);

    if (features)
        features->supervisor = supervisor;
    return features;
}

void features_free(struct features *features)
{
    if (!features)
        return;
    trial_free(features->trial);
    for (int i = 0; i < FEATURE_COUNT; i++)
        free(features->states[i].reason);
    free(features);
}
