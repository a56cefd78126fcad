/*
 * A session's state, as the statements that make it again. session.bash and session.sh write it,
 * and run it. The daemon looks only for where each variable's statement ends, and for its name.
 */
#pragma once

#include "execd/base/arena.h"
#include "execd/base/buf.h"
#include "execd/process/session.h"

/* All zeros is the state of a session that has not run yet. */
struct shell_state {
    enum shell shell;
    char *cwd;
    struct buf variables; /* statements, each ended by NUL */
    struct buf functions, settings;
};

/* What a run has of its own, so that it neither gets it from the state nor leaves it there. */
struct run_overrides {
    struct strings env; /* sorted, as env_merge leaves it */
    bool cwd, terminal;
};

enum shell_keep {
    KEEP_ALL,
    KEEP_EXPORTS,
    KEEP_NOTHING,
};

void shell_state_done(struct shell_state *state);
size_t shell_state_bytes(const struct shell_state *state);
bool shell_state_has(const struct shell_state *state, const char *name);

/* The start of a run's script: the values that the shell's own part works from. */
void shell_state_script(const struct shell_state *state, const struct run_overrides *own,
                        enum shell_keep keep, const char *command, struct buf *out);
/* Replaces the state with what a run has written, or leaves it as it was. `dump` ends in NUL. */
int shell_state_update(struct shell_state *state, const struct run_overrides *own,
                       struct bytes dump, struct error *err);
/* The exported variables, as NAME=value. */
int shell_state_env(const struct shell_state *state, struct arena *arena, struct strings *env,
                    struct error *err);
