/* What the daemon's side of this folder shares. */
#pragma once

#include "execd/base/arena.h"
#include "execd/process/supervisor.h"
#include "keeper_pool.h"
#include "launch.h"
#include "pipes.h"

#define ID_BUCKETS 1024
#define UNKILLABLE_SWEEP_MS 1000

struct session;

struct supervisor {
    struct event_base *base;
    struct supervisor_limits limits;
    struct arena arena;
    struct confiner *confiner;
    /* What every command inherits from the daemon as it was started. */
    struct strings own_env;
    struct strings env; /* with what has been configured since */
    struct arena env_arena;
    struct rlimit open_files;
    supervisor_child_fn *on_other_child;
    void *other_child_arg;
    const char *cwd;
    struct keeper_pool *keepers;
    struct log_store *logs, *scratch;
    bool stopping;
    struct event *sweep_timer;
    uint64_t sweep_at_ms, lost_swept_ms;

    struct list buckets[ID_BUCKETS];
    struct process **by_start; /* every record, by serial */
    size_t count, capacity;
    uint64_t last_serial;
    uint64_t reset_serial; /* the records up to this one go with their trees */
    uint64_t output_ms;

    struct list live;
    struct list delivered, undelivered; /* finished, oldest first */
    size_t live_count, finished_count;
    uint64_t retirements;
    size_t spec_bytes;

    struct list sessions; /* by serial */
    size_t session_count;
};

enum leader_state {
    LEADER_ALIVE,
    LEADER_ENDED,
};

enum tree_state {
    TREE_KEPT,
    TREE_KILLING,
    TREE_LOST, /* the keeper has died; the daemon sweeps up */
    TREE_EMPTY,
};

/* Who signals the groups other than the leader's: when many trees die at once, the daemon. */
enum sweep_state {
    SWEEP_BY_KEEPER,
    SWEEP_OWES_TERM,
    SWEEP_OWES_KILL,
};

/* What the last search found of a lost tree, until the process has acted on it. */
enum strays {
    STRAYS_UNKNOWN,
    STRAYS_SOME,
    STRAYS_CGROUP, /* only a stale cgroup that is not empty yet */
    STRAYS_NONE,
};

/* The supervisor's view. */
enum process_stage {
    STAGE_LIVE,
    STAGE_WATCHED, /* finished, and not yet free to go */
    STAGE_RETIRED,
    STAGE_FORGOTTEN,
};

struct process {
    struct process_record record;
    struct supervisor *supervisor;
    unsigned references; /* the table's, each watcher's, and a running callback's */
    struct arena arena;
    struct list watchers;

    enum process_stage stage;
    struct list in_bucket, in_stage;
    uint64_t serial, retirement;
    uint8_t digest[SPEC_DIGEST_BYTES];
    size_t text_bytes, input_bytes; /* charged to the supervisor */
    bool delivered;
    bool keep_failure;
    struct run *run;     /* NULL outside a session */
    uint64_t dying_with; /* the mark of the session's end that has killed it */

    struct keeper_link *keeper;
    uint64_t mark;
    struct oom_suspect suspect;
    bool sent_sigkill, resized;
    bool struck; /* by the kernel, for the sandbox's lack of memory */
    enum leader_state leader;
    enum tree_state tree;
    enum exit_reason cause; /* of a kill */
    enum sweep_state sweep;
    enum strays strays;
    bool group_signalled;
    bool unkillable;
    uint64_t asked, answered, measure_ticket, kill_ticket;
    int answer_errnum;

    struct output_log *log;
    struct pipes pipes;

    struct event *timer;
    uint64_t started_ms, ended_ms;
    uint64_t timeout_ms, idle_timeout_ms; /* the first grows by each pause */
    uint64_t paused_at_ms;
    uint64_t grace_ms, timeout_grace_ms;
    uint64_t kill_at_ms, give_up_at_ms;
};

/* start.c */
/* Gives a process with one reference, which is queued in `session` or whose keeper has its orders.
 */
int process_new(struct supervisor *supervisor, const struct process_spec *spec,
                struct session *session, struct process **made, struct error *err);
int process_take_turn(struct process *process, struct error *err);

/* process.c */
void process_on_report(void *arg, const struct report *report, int fds[PIPE_COUNT]);
void process_on_timer(int fd, short what, void *arg);
void process_on_pipes_changed(struct pipes *pipes);
/* Sets the timer for what comes next. */
void process_arm_timer(struct process *process);
void process_unref(struct process *process);
/* The leader of a lost tree has fallen to the daemon, which has reaped it. */
void process_leader_reaped(struct process *process, int status);

/* stop.c */
/* Whether the daemon will sweep for a tree whose kill begins now. */
bool supervisor_takes_sweep(struct supervisor *supervisor);
/* Kills what is left of a lost tree and, unless `alone`, of the others. Sets their `strays`. */
void supervisor_sweep_lost(const struct process *asker, bool alone);
void supervisor_on_sweep_timer(int fd, short what, void *arg);

/* supervisor.c */
/* Starts a checked spec whose id is free. `session` may be NULL. */
int supervisor_add(struct supervisor *supervisor, const struct process_spec *spec,
                   struct session *session, struct process **process, struct error *err);
/* The one way to a keeper: completes the launch with the cage, under the policy, and sends it. */
int supervisor_launch(struct supervisor *supervisor, struct launch *launch,
                      const struct cage_request *cage, keeper_report_fn *on_report, void *arg,
                      struct keeper_link **keeper, struct error *err);
/* Call after any change to the process's tree, watchers or delivery. It may drop references. */
void supervisor_review(struct process *process);
