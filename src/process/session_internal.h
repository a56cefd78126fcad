/* What session.c and run.c share, and what the rest of the supervisor asks of them. */
#pragma once

#include "internal.h"
#include "shell_state.h"

struct session {
    struct list node; /* in the supervisor's, until it is closed */
    struct supervisor *supervisor;
    unsigned references; /* that list's, and each run's */
    uint64_t serial;
    int64_t created_unix_ms;
    struct arena arena;
    struct session_spec spec;   /* its `env` is only for the first run */
    struct strings foreign_env; /* what no shell variable can hold, and the shell just passes on */
    struct shell_state state;
    struct list queue; /* of runs; the first has the turn */
};

/* A process's part in a session. */
struct run {
    struct list node;
    struct process *process;
    struct session *session;
    bool opening;
    struct process_spec spec; /* until it starts, which may be long after its request */
    struct run_overrides own;
    int state_fd;
    struct error state_error;
};

static inline bool opens_session(const struct process *process)
{
    return process->run && process->run->opening;
}

/* session.c */
void session_unref(struct session *session);
void sessions_close_all(struct supervisor *supervisor);

/* run.c */
/* Sets process->run, which needs run_free whatever happens. */
int run_new(struct process *process, struct session *session, const struct process_spec *spec,
            struct error *err);
void run_free(struct run *run);
bool run_may_start(const struct run *run);
/* Completes a launch that was made from run->spec. It borrows from `script` and the arena. */
int run_plan(struct run *run, struct arena *arena, struct buf *script, struct launch *launch,
             struct error *err);
/* The process has exited, or never will run: takes the state if it should, and passes the turn. */
void run_end(struct run *run);
