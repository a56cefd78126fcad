/* What a command may be denied: as it is asked for, as it is parsed, and how it came to be held. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "execd/base/arena.h"
#include "execd/base/error.h"
#include "execd/base/util.h"

/* With less, the kernel may kill a command before it can say that it has started. */
#define MIN_MEMORY_BYTES MIB
/* The kernel's own bounds. */
#define MAX_PIDS 4194304
#define CPU_PERIOD_US 100000
#define MIN_CPUS 0.01
#define MAX_CPUS 65536

#define MAX_DENIED_CALLS 512
#define MAX_WRITE_PATHS 256

/* Zero and NULL mean that nothing is asked; an empty list asks for the most. */
struct confinement_request {
    struct limits_request {
        uint64_t memory_bytes, pids;
        double cpus;
        bool best_effort;
    } limits;
    struct seccomp_request {
        const char *profile; /* of seccomp_profiles */
        struct strings deny; /* on top of "default" */
    } seccomp;
    struct strings capabilities;
    const char *network; /* of network_modes */
    struct strings write_paths;
};

extern const char *const seccomp_profiles[], *const network_modes[];

/* The limits come first. */
enum restriction {
    LIMIT_MEMORY,
    LIMIT_CPU,
    LIMIT_PIDS,
    LIMIT_COUNT,
    RESTRICT_SECCOMP = LIMIT_COUNT,
    RESTRICT_CAPABILITIES,
    RESTRICT_NETWORK,
    RESTRICT_WRITES,
    RESTRICTION_COUNT,
};

/* No member of these two leaves padding, and what is unused is zero: they compare as bytes. */
struct confinement_rules {
    uint64_t limits[LIMIT_COUNT]; /* bytes, microseconds in each CPU_PERIOD_US, tasks; 0: none */
    uint64_t kept_capabilities;   /* a bit for each */
    bool best_effort[LIMIT_COUNT];
    bool limit_capabilities, limit_writes;
    bool default_filter, no_network, private_network;
};

struct denied_calls {
    int count;
    int numbers[MAX_DENIED_CALLS]; /* ascending */
};

/* Equal for requests that ask for the same thing. */
struct confinement {
    struct confinement_rules rules;
    struct denied_calls denied;
    struct strings write_paths; /* sorted */
};

/* Borrows the request's strings. */
int confinement_parse(struct arena *arena, const struct confinement_request *request,
                      struct confinement *parsed, struct error *err);
int denied_calls_add(struct denied_calls *calls, int number, struct error *err);

enum hold {
    HOLD_UNASKED,
    HOLD_NONE, /* asked for as best effort, and not held */
    HOLD_CGROUP1,
    HOLD_CGROUP2,
    HOLD_POLL,
    HOLD_SECCOMP,
    HOLD_BOUNDING_SET,
    HOLD_NO_NEW_PRIVS,
    HOLD_NAMESPACE,
    HOLD_LANDLOCK,
};

struct enforced {
    enum hold by[RESTRICTION_COUNT];
};

/* The name of the field that asks for it. */
const char *restriction_name(enum restriction restriction);
const char *hold_name(enum hold hold);
