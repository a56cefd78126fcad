/* Owns every process: starts them, finds them by id, and decides how long their records stay. */
#pragma once

#include <sys/resource.h>

#include "execd/confine/confiner.h"
#include "execd/process/process.h"

/* Command texts and unread up-front input, over all records. */
#define SUPERVISOR_MAX_SPEC_BYTES (64 * MIB)

/* Half of what the kernel usually allows a command. */
#define SUPERVISOR_MAX_ENV_BYTES MIB

struct event_base;
struct supervisor;

struct supervisor_limits {
    uint64_t max_processes; /* with a living tree */
    uint64_t max_records;   /* finished */
    uint64_t log_bytes, terminal_log_bytes, log_total_bytes;
    uint64_t max_sessions, session_bytes;
};

/*
 * Borrows the confiner, and `state_dir`, which may be NULL. Raises the daemon's descriptor limit;
 * commands get the original one, and the environment as it is now.
 */
int supervisor_new(struct event_base *base, const struct supervisor_limits *limits,
                   const char *state_dir, struct confiner *confiner, struct supervisor **made,
                   struct error *err);
/* After every watcher has gone. */
void supervisor_free(struct supervisor *supervisor);

/*
 * Gives a process that is queued or starting, or with `*joined` the one that has this id and spec
 * already. Watch it before returning to the loop.
 */
int supervisor_start(struct supervisor *supervisor, const struct process_spec *spec,
                     struct process **process, bool *joined, struct error *err);
struct process *supervisor_find(const struct supervisor *supervisor, const char *id);
/* What ties a process of the sandbox to a tree. */
struct lineage {
    pid_t keeper; /* the child of the daemon that it descends from, or 0 */
    uint64_t mark;
};

/* The live process whose tree that was at `seen_ms`, or NULL. */
struct process *supervisor_find_tree(const struct supervisor *supervisor, struct lineage lineage,
                                     uint64_t seen_ms);
/* Frees the id of a process whose tree is empty. Its watchers keep their view of it. */
void supervisor_forget(struct supervisor *supervisor, struct process *process);
/*
 * The records in the order of their starts; begin with `*position` at 0. Records may come and go
 * between calls.
 */
struct process *supervisor_next(const struct supervisor *supervisor, uint64_t *position);

int supervisor_make_id(char id[PROCESS_ID_MAX + 1], struct error *err);
/* How many trees are alive. */
uint64_t supervisor_running(const struct supervisor *supervisor);
/* When a process last wrote anything, by clock_now_ms; or when the daemon started. */
uint64_t supervisor_output_ms(const struct supervisor *supervisor);

/* Ends every session and tree, and forgets each record as its tree goes. Returns a mark. */
uint64_t supervisor_reset(struct supervisor *supervisor);
/* One of the processes that the reset has yet to end, or NULL. */
struct process *supervisor_next_doomed(const struct supervisor *supervisor, uint64_t mark);

/* Lays `env` over the daemon's own, in place of the last. */
int supervisor_set_env(struct supervisor *supervisor, struct strings env, struct error *err);
/* The environment that commands start from, until the next turn of the loop. */
struct strings supervisor_env(const struct supervisor *supervisor);
/* And the directory; "." if it has no name. */
const char *supervisor_cwd(const struct supervisor *supervisor);
/* The descriptor limit that they get. */
struct rlimit supervisor_open_files(const struct supervisor *supervisor);
/*
 * The supervisor alone waits for children. Whoever starts one of its own says so here, before any
 * command starts, and is told of each child that ends and was no keeper.
 */
typedef void supervisor_child_fn(void *arg, pid_t pid, int status);
void supervisor_share_children(struct supervisor *supervisor, supervisor_child_fn *on_child,
                               void *arg);
/* For what a request has to put aside, such as the head of a result, apart from the logs' budget.
 */
struct log_store *supervisor_scratch(const struct supervisor *supervisor);

/* Refuses new processes and kills every tree. */
void supervisor_stop(struct supervisor *supervisor, uint64_t grace_ms);
/* Call this often afterwards: it carries the kill on, and says when all trees and keepers have
 * gone. */
bool supervisor_stopped(struct supervisor *supervisor);
