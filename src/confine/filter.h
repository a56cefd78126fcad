/* seccomp filters: compiled in the daemon, once for each profile, and installed by the child. */
#pragma once

#include "execd/base/buf.h"
#include "execd/confine/confinement.h"

#define CACHED_FILTERS 16

enum filter_part {
    FILTER_DEFAULT = 1,
    FILTER_NO_NETWORK = 2,
    FILTER_NO_TRUNCATE = 4, /* for a Landlock that is too old to see it */
};

/* All zeros is an empty one. */
struct filter_cache {
    struct filter *recent[CACHED_FILTERS]; /* the latest first */
};

/* Whether the name is a system call anywhere. The number is libseccomp's. */
bool filter_find_call(const char *name, int *number);
/* The BPF program, which lasts until the next call. `parts` are bits of enum filter_part. */
int filter_get(struct filter_cache *cache, int parts, const struct denied_calls *denied,
               struct bytes *program, struct error *err);
void filter_cache_done(struct filter_cache *cache);
/* Async-signal-safe; needs no_new_privs and an aligned program. Returns -1 with errno set. */
int filter_install(struct bytes program);
