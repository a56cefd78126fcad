/* From a launch to the arguments of execve. */
#pragma once

#include "launch.h"

/* Where a command that is too long for an argument is found by its shell. */
#define SCRIPT_FD 3
/* Where a session's shell writes its state. Not 200, which scripts use for flock. */
#define STATE_FD 217

struct program {
    struct strings paths; /* to try, in order */
    const char **argv;
    struct bytes script[2]; /* the parts of what SCRIPT_FD holds; empty if it is not needed */
};

/* `env` is the child's. */
int program_resolve(struct arena *arena, const struct launch *launch, struct strings env,
                    struct program *program, struct error *err);
/* A memfd that holds the script. */
int program_write_script(const struct program *program, struct error *err);
/* Async-signal-safe. Returns only on failure, with errno set. */
void program_exec(const struct program *program, const char **env);
