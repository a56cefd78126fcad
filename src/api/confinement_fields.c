#include "execd/api/confinement_fields.h"

const struct field limits_fields[] = {
    FIELD("memory_bytes", UINT, struct limits_request, memory_bytes, .min = MIN_MEMORY_BYTES),
    FIELD("cpus", NUMBER, struct limits_request, cpus, .least = MIN_CPUS, .max = MAX_CPUS),
    FIELD("pids", UINT, struct limits_request, pids, .min = 1, .max = MAX_PIDS),
    FIELD("best_effort", BOOL, struct limits_request, best_effort),
    {0},
};

const struct field seccomp_fields[] = {
    FIELD("deny", STRINGS, struct seccomp_request, deny, .required = true),
    {0},
};

const struct field seccomp_shorthand =
    FIELD("seccomp", STRING, struct seccomp_request, profile, .choices = seccomp_profiles);
