/* From a launch to the arguments of execve. */
#pragma once

#include "launch.h"

/* Where a command that is too long for an argument is found by its shell. */
#define SCRIPT_FD 3

struct program {
    struct strings paths; /* to try, in order */
    const char **argv;
    bool needs_script;
};

/* `env` is the child's. */
int program_resolve(struct arena *arena, const struct launch *launch, struct strings env,
                    struct program *program, struct error *err);
/* A memfd that holds the command, to be given to the shell as SCRIPT_FD. */
int program_write_script(const char *command, struct error *err);
/* Async-signal-safe. Returns only on failure, with errno set. */
void program_exec(const struct program *program, const char **env);
