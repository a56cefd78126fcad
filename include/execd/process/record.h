/* What is known about a process. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "execd/base/error.h"
#include "execd/process/spec.h"

enum process_state {
    PROCESS_QUEUED, /* behind another run of its session */
    PROCESS_STARTING,
    PROCESS_RUNNING,
    PROCESS_EXITED,
    PROCESS_FAILED, /* it never ran */
};

/* The first cause of an exit. */
enum exit_reason {
    REASON_NONE,
    REASON_EXIT,
    REASON_SIGNAL,
    REASON_TIMEOUT,
    REASON_IDLE_TIMEOUT,
    REASON_OOM,
    REASON_KILLED,
    REASON_LOST,
};

/* The step at which a start failed. */
enum spawn_step {
    SPAWN_SETUP,
    /* Only at these two is the error not ERROR_SPAWN_FAILED. */
    SPAWN_CAGE, /* the user and the confinement */
    SPAWN_TERMINAL,
    SPAWN_CWD,
    SPAWN_EXEC,
};

struct spawn_failure {
    enum spawn_step step;
    struct error error;
};

struct process_usage {
    uint64_t cpu_ms;            /* of the whole tree */
    uint64_t peak_memory_bytes; /* of its largest process */
};

struct process_record {
    char id[PROCESS_ID_MAX + 1];
    bool named;
    const void *tag;
    pid_t pid; /* 0 until it runs */
    struct strings argv;
    const char *command;
    const char *cwd;
    const char *session; /* or NULL */
    struct terminal_size pty;

    enum process_state state;
    bool tree_alive;
    bool paused;
    struct enforced enforced;
    const char *exceeded; /* the limit of its own for which the tree was killed, or NULL */
    int64_t started_unix_ms;
    uint64_t stdin_bytes;
    struct process_usage usage;

    /* In PROCESS_EXITED: */
    enum exit_reason reason;
    int exit_code;        /* 128+n after signal n; -1 if nobody saw the leader end */
    int signal;           /* or 0 */
    uint64_t exit_offset; /* the log's end at that moment */
    /* For a run that took its turn, one of these: */
    bool state_saved;
    const struct error *state_error;

    struct spawn_failure failure; /* in PROCESS_FAILED */
};

const char *exit_reason_name(enum exit_reason reason);

static inline bool process_waiting(const struct process_record *record)
{
    return record->state < PROCESS_RUNNING;
}

static inline bool process_ended(const struct process_record *record)
{
    return record->state > PROCESS_RUNNING;
}

static inline bool process_succeeded(const struct process_record *record)
{
    return record->reason == REASON_EXIT && record->exit_code == 0;
}
