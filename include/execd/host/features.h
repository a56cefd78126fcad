/* What this sandbox lets the daemon do, found by trying each thing once, when first asked. */
#pragma once

#include "execd/process/supervisor.h"

enum feature {
    FEATURE_CGROUP_MEMORY,
    FEATURE_CGROUP_CPU,
    FEATURE_CGROUP_PIDS,
    FEATURE_SECCOMP,
    FEATURE_LANDLOCK,
    FEATURE_NETWORK_NAMESPACE,
    FEATURE_DROP_CAPABILITIES,
    FEATURE_SWITCH_USER,
    FEATURE_PTY,
    FEATURE_COUNT,
};

struct feature_state {
    const char *via; /* NULL if it is unavailable */
    char *reason;
};

struct features;

struct features *features_new(struct supervisor *supervisor);
/* Before the supervisor goes. */
void features_free(struct features *features);

/*
 * Begins the trials that are still to be made. Returns 1 when all are, and 0 before. A passing
 * shortage is -1, once; it settles nothing, and the next call tries again.
 */
int features_probe(struct features *features, struct error *err);
const struct feature_state *features_state(const struct features *features, enum feature feature);
const char *feature_name(enum feature feature);
