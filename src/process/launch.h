/* All that a keeper needs to start a command, carried to it in a memfd. */
#pragma once

#include <sys/resource.h>

#include "execd/base/arena.h"
#include "execd/confine/cage.h"

struct launch {
    struct strings argv, base_env, env;
    const char *command, *cwd; /* each may be NULL */
    struct launch_options {
        struct rlimit open_files;
        uint64_t mark; /* see tree.h; or 0 */
        bool wants_stdin;
        bool keep_account_env;
        bool absolute_path_only;
        bool trial; /* do all but run a program */
    } options;
    struct cage_spec cage;
    void *mapping; /* after launch_decode */
    size_t mapping_bytes;
};

/* Returns the memfd. The policy's ruleset travels beside it. */
int launch_encode(const struct launch *launch, struct error *err);
/* The strings point into a mapping that lasts until launch_done. `argv` ends in NULL. */
int launch_decode(struct arena *arena, int fd, int policy_ruleset, struct launch *launch,
                  struct error *err);
void launch_done(struct launch *launch);
