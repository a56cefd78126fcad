/*
 * What the sandbox has and uses. That is the nearest cgroup's with a limit, else the container's,
 * else the machine's.
 */
#pragma once

#include "execd/confine/cgroup.h"

struct usage {
    double cpus;
    double cpu_percent; /* of all of them, since an earlier reading at least 250 ms ago */
    uint64_t cpu_ms;
    uint64_t memory_limit_bytes, memory_bytes; /* without the cache that can be dropped */
};

struct meter {
    const struct cgroup_home *homes;
    struct cpu_sample {
        uint64_t at_ms, used_us;
    } older, newer;
};

/* Borrows CGROUP_HOME_COUNT homes, and takes the first reading. */
void meter_init(struct meter *meter, const struct cgroup_home *homes);
int meter_read(struct meter *meter, struct usage *usage, struct error *err);
