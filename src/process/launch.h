/* All that a keeper needs to start a command, carried to it in a memfd. */
#pragma once

#include <sys/resource.h>

#include "execd/base/arena.h"
#include "execd/process/spec.h"

/* What every command inherits from the daemon as it was started. */
struct launch_base {
    struct strings env;
    struct rlimit open_files;
};

struct launch {
    struct strings argv, base_env, env;
    const char *command, *cwd, *user; /* each may be NULL */
    struct launch_options {
        struct rlimit open_files;
        bool wants_stdin;
        bool keep_account_env;
        bool absolute_path_only;
    } options;
    void *mapping;
    size_t mapping_bytes;
};

/* Returns the memfd. `cwd` replaces the spec's. */
int launch_encode(const struct process_spec *spec, const char *cwd, const struct launch_base *base,
                  struct error *err);
/* The strings point into a mapping that lasts until launch_done. `argv` ends in NULL. */
int launch_decode(struct arena *arena, int fd, struct launch *launch, struct error *err);
void launch_done(struct launch *launch);
