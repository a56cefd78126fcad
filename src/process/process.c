/* A process's states, driven by its keeper's reports, its pipes and one timer. */
#include <event2/event.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/wait.h>

#include "execd/base/clock.h"
#include "execd/base/journal.h"
#include "execd/base/log.h"
#include "session_internal.h"
#include "terminal.h"

/* How long after SIGKILL a tree may take to go. */
#define GIVE_UP_MS 5000
#define STRAY_SWEEP_MS 20

const char *exit_reason_name(enum exit_reason reason)
{
    static const char *const names[] = {
        [REASON_EXIT] = "exit",       [REASON_SIGNAL] = "signal",
        [REASON_TIMEOUT] = "timeout", [REASON_IDLE_TIMEOUT] = "idle_timeout",
        [REASON_OOM] = "oom",         [REASON_KILLED] = "killed",
        [REASON_LOST] = "lost",
    };

    return names[reason];
}

const struct process_record *process_record(const struct process *process)
{
    return &process->record;
}

struct output_log *process_log(const struct process *process)
{
    return process->log;
}

uint64_t process_duration_ms(const struct process *process)
{
    return (process->ended_ms ? process->ended_ms : clock_now_ms()) - process->started_ms;
}

static void release_input_charge(struct process *process)
{
    process->supervisor->spec_bytes -= process->input_bytes;
    process->input_bytes = 0;
}

void process_unref(struct process *process)
{
    if (--process->references)
        return;
    release_input_charge(process);
    process->supervisor->spec_bytes -= process->text_bytes;
    if (process->keeper)
        keeper_link_release(process->keeper);
    run_free(process->run);
    pipes_close(&process->pipes);
    event_drop(&process->timer);
    output_log_free(process->log);
    arena_done(&process->arena);
    free(process);
}

void process_watch(struct process *process, struct process_watch *watch,
                   void (*on_change)(struct process_watch *watch))
{
    *watch =
        (struct process_watch){.process = process, .held_at = LOG_NO_PIN, .on_change = on_change};
    list_init(&watch->node);
    list_append(&process->watchers, &watch->node);
    process->references++;
}

void process_unwatch(struct process_watch *watch)
{
    process_hold(watch, LOG_NO_PIN);
    list_remove(&watch->node);
    supervisor_review(watch->process);
    process_unref(watch->process);
}

bool process_watched_by_others(const struct process_watch *watch)
{
    list_each (node, &watch->process->watchers) {
        if (node != &watch->node && container_of(node, struct process_watch, node)->on_change)
            return true;
    }
    return false;
}

void process_mark_delivered(struct process *process)
{
    process->delivered = !process->record.named;
}

/* The last thing that a callback does: the process may be gone afterwards. */
static void announce(struct process *process)
{
    process->references++;
    if (!process->pipes.input.len)
        release_input_charge(process);
    supervisor_review(process);
    list_each (node, &process->watchers) {
        struct process_watch *watch = container_of(node, struct process_watch, node);
        if (watch->on_change)
            watch->on_change(watch);
    }
    process_unref(process);
}

static bool timeouts_apply(const struct process *process)
{
    return process->tree == TREE_KEPT && process->leader == LEADER_ALIVE && !process->record.paused;
}

static void set_paused(struct process *process, bool paused)
{
    uint64_t now = clock_now_ms();

    if (paused == process->record.paused)
        return;
    process->record.paused = paused;
    if (paused) {
        process->paused_at_ms = now;
        return;
    }
    uint64_t lasted_ms = now - process->paused_at_ms;
    if (process->timeout_ms)
        process->timeout_ms += lasted_ms;
    process->pipes.quiet_since_ms = min_of(process->pipes.quiet_since_ms + lasted_ms, now);
}

static uint64_t total_deadline(const struct process *process)
{
    return process->timeout_ms ? process->started_ms + process->timeout_ms : CLOCK_NEVER;
}

/* Output does not move the timer: when it fires, this is simply worked out again. */
static uint64_t idle_deadline(const struct process *process, uint64_t now)
{
    if (!process->idle_timeout_ms)
        return CLOCK_NEVER;
    return (process->pipes.held ? now : process->pipes.quiet_since_ms) + process->idle_timeout_ms;
}

void process_arm_timer(struct process *process)
{
    uint64_t now = clock_now_ms(), deadline = CLOCK_NEVER;

    if (process->record.state == PROCESS_QUEUED)
        deadline = process->cause || run_may_start(process->run) ? now : CLOCK_NEVER;
    else if (timeouts_apply(process))
        deadline = min_of(total_deadline(process), idle_deadline(process, now));
    else if (process->tree == TREE_KILLING && !process->unkillable)
        deadline = process->give_up_at_ms;
    else if (process->tree == TREE_LOST)
        deadline = now + (process->unkillable ? UNKILLABLE_SWEEP_MS : STRAY_SWEEP_MS);
    timer_at(process->timer, deadline);
}

static void begin_kill(struct process *process, enum exit_reason cause, uint64_t grace_ms)
{
    struct order order = {.type = ORDER_KILL, .grace_ms = min_of(grace_ms, process->grace_ms)};
    uint64_t kill_at_ms = clock_now_ms() + order.grace_ms;
    struct error err;

    if (process->record.state == PROCESS_QUEUED) {
        process->cause = cause;
        process_arm_timer(process);
        return;
    }
    if (process->tree == TREE_KEPT) {
        process->tree = TREE_KILLING;
        process->cause = cause;
        if (supervisor_takes_sweep(process->supervisor))
            process->sweep = order.grace_ms ? SWEEP_OWES_TERM : SWEEP_OWES_KILL;
    } else if (process->tree != TREE_KILLING || kill_at_ms >= process->kill_at_ms) {
        return;
    }
    process->kill_at_ms = kill_at_ms;
    process->give_up_at_ms = kill_at_ms + GIVE_UP_MS;
    order.group_only = process->sweep != SWEEP_BY_KEEPER;
    if (keeper_link_send(process->keeper, order, &err) < 0)
        keeper_link_abandon(process->keeper);
    else
        process->kill_ticket = ++process->asked;
    process_arm_timer(process);
}

void process_kill(struct process *process, uint64_t grace_ms)
{
    begin_kill(process, REASON_KILLED, grace_ms);
}

bool process_unkillable(const struct process *process)
{
    return process->unkillable && process->record.tree_alive;
}

static void empty_tree(struct process *process)
{
    process->tree = TREE_EMPTY;
    process->record.tree_alive = false;
    if (process->keeper)
        keeper_link_release(process->keeper);
    process->keeper = NULL;
    /* Whoever still holds a pipe was handed it from outside the tree. */
    pipes_drain(&process->pipes);
    pipes_close(&process->pipes);
}

static void fail(struct process *process, const struct spawn_failure *failure)
{
    static const char *const steps[] = {"setup", "cage", "terminal", "cwd", "exec"};
    struct process_record *record = &process->record;

    record->state = PROCESS_FAILED;
    record->failure = *failure;
    if (failure->step != SPAWN_CAGE && failure->step != SPAWN_TERMINAL)
        record->failure.error.code = ERROR_SPAWN_FAILED;
    process->ended_ms = clock_now_ms();
    empty_tree(process);
    run_end(process->run);
    /* The message may quote the request, so it stays out of the log. */
    log_event("process.failed", "id=%s step=%s errno=%d", record->id, steps[failure->step],
              failure->error.errnum);
}

static void mark_running(struct process *process)
{
    process->record.state = PROCESS_RUNNING;
    log_event("process.start", "id=%s pid=%d", process->record.id, process->record.pid);
    if (!opens_session(process))
        journal_add("process.start", {"id", .text = process->record.id},
                    {"pid", .number = (uint64_t)process->record.pid},
                    {process->record.session ? "session" : NULL, .text = process->record.session});
}

static void end_leader(struct process *process, int status)
{
    struct process_record *record = &process->record;

    process->leader = LEADER_ENDED;
    record->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    record->exit_code = record->signal ? 128 + record->signal : WEXITSTATUS(status);
}

void process_leader_reaped(struct process *process, int status)
{
    if (process->leader == LEADER_ALIVE)
        end_leader(process, status);
}

/* Moves to PROCESS_EXITED if it is time, and sets the timer for what comes next. */
static void settle(struct process *process)
{
    struct process_record *record = &process->record;
    bool ended = process->leader == LEADER_ENDED && process->tree == TREE_KEPT;

    /* Nobody is left to wait for ever on what cannot be killed: `tree_alive` tells them. */
    if ((record->state == PROCESS_RUNNING || record->state == PROCESS_QUEUED) &&
        (ended || process->tree == TREE_EMPTY || process->unkillable)) {
        pipes_drain(&process->pipes);
        record->state = PROCESS_EXITED;
        record->exit_offset = output_log_end(process->log);
        record->reason = process->cause    ? process->cause
                         : process->struck ? REASON_OOM
                         : record->signal  ? REASON_SIGNAL
                                           : REASON_EXIT;
        process->ended_ms = clock_now_ms();
        log_event("process.exit", "id=%s reason=%s exit_code=%d duration_ms=%" PRIu64, record->id,
                  exit_reason_name(record->reason), record->exit_code,
                  process_duration_ms(process));
        if (!opens_session(process))
            journal_add("process.exit", {"id", .text = record->id},
                        {"reason", .text = exit_reason_name(record->reason)},
                        {"duration_ms", .number = process_duration_ms(process)},
                        {"cpu_ms", .number = record->usage.cpu_ms},
                        {record->exit_code < 0 ? NULL : "exit_code",
                         .number = (uint64_t)record->exit_code});
        run_end(process->run);
    }
    process_arm_timer(process);
}

static void sweep_strays(struct process *process)
{
    bool late = clock_now_ms() >= process->give_up_at_ms;

    if (process->strays == STRAYS_UNKNOWN)
        supervisor_sweep_lost(process, false);
    /* They may be another tree's. Where marks can tell, that must not make this one unkillable. */
    if (process->strays == STRAYS_SOME && late && !process->unkillable && process->mark)
        supervisor_sweep_lost(process, true);
    /* The cgroup need not be this tree's, so it is not waited for without end. */
    if (process->strays == STRAYS_NONE || (process->strays == STRAYS_CGROUP && late))
        empty_tree(process);
    else if (late)
        process->unkillable = true;
    process->strays = STRAYS_UNKNOWN;
}

/* Without its keeper a tree can be neither told from others nor waited for, so it is ended. */
static void lose_keeper(struct process *process)
{
    if (process->record.state == PROCESS_STARTING && !process->record.pid) {
        struct spawn_failure failure = {.step = SPAWN_SETUP};
        error_record(&failure.error, ERROR_SPAWN_FAILED, "the keeper ended before the start");
        (void)confiner_clear_stale(process->supervisor->confiner);
        fail(process, &failure);
        return;
    }
    if (process->record.state == PROCESS_STARTING)
        mark_running(process);
    log_event("process.keeper_lost", "id=%s", process->record.id);
    keeper_link_release(process->keeper);
    process->keeper = NULL;
    process->tree = TREE_LOST;
    process->give_up_at_ms = clock_now_ms() + GIVE_UP_MS;
    if (!process->cause)
        process->cause = REASON_LOST;
    /* Keepers that are killed together share the next search. */
    if (clock_now_ms() >= process->supervisor->lost_swept_ms + STRAY_SWEEP_MS)
        sweep_strays(process);
}

static void lose_pipes(struct process *process, const char *cause)
{
    log_event("process.pipes_lost", "id=%s cause=\"%s\"", process->record.id, cause);
    begin_kill(process, REASON_LOST, 0);
    pipes_close(&process->pipes);
}

void process_on_pipes_changed(struct pipes *pipes)
{
    struct process *process = container_of(pipes, struct process, pipes);

    if (pipes->stuck)
        lose_pipes(process, "no room to watch them");
    announce(process);
}

static void take_pipes(struct process *process, pid_t pid, int fds[PIPE_COUNT])
{
    struct error err;

    process->record.pid = pid;
    if (pipes_open(&process->pipes, process->supervisor->base, fds, &err) < 0)
        lose_pipes(process, err.message);
    else if (process->resized)
        (void)process_resize(process, process->record.pty, &err);
}

static bool has_memory_cgroup(const struct process *process)
{
    enum hold hold = process->record.enforced.by[LIMIT_MEMORY];

    return hold == HOLD_CGROUP1 || hold == HOLD_CGROUP2;
}

static void take_exit(struct process *process, const struct report *report)
{
    struct oom_suspect *suspect = &process->suspect;

    end_leader(process, report->status);
    if (!report->killed && process->cause != REASON_LOST)
        process->cause = REASON_NONE;
    /* A cgroup of its own says exactly; the keeper has asked it. */
    if (!has_memory_cgroup(process)) {
        suspect->peak_bytes = report->usage.peak_memory_bytes;
        suspect->touched_bytes = max_of(report->touched_bytes, suspect->peak_bytes);
        /* A shell passes its child's death on as this code. */
        suspect->died_of_sigkill = process->record.exit_code == 128 + SIGKILL && !report->killed;
        process->struck = oom_watch_blames(confiner_oom(process->supervisor->confiner), suspect) &&
                          !(process->sent_sigkill && suspect->died_of_sigkill);
    }
    if (report->empty)
        empty_tree(process);
}

/* The keeper is killing the tree already. From here on it is a kill like any other. */
static void take_breach(struct process *process, enum breach breach)
{
    if (has_memory_cgroup(process) && breach != BREACH_PIDS)
        oom_watch_explain(confiner_oom(process->supervisor->confiner));
    if (process->tree == TREE_KEPT && breach != BREACH_SANDBOX_MEMORY)
        process->record.exceeded =
            restriction_name(breach == BREACH_PIDS ? LIMIT_PIDS : LIMIT_MEMORY);
    begin_kill(process, breach == BREACH_PIDS ? REASON_KILLED : REASON_OOM, 0);
}

void process_on_report(void *arg, const struct report *report, int fds[PIPE_COUNT])
{
    struct process *process = arg;
    struct process_usage *usage = &process->record.usage;

    usage->cpu_ms = max_of(usage->cpu_ms, report->usage.cpu_ms);
    usage->peak_memory_bytes = max_of(usage->peak_memory_bytes, report->usage.peak_memory_bytes);
    set_paused(process, report->paused);
    switch (report->type) {
    case REPORT_FORKED:
        take_pipes(process, report->pid, fds);
        return;
    case REPORT_STARTED:
        process->record.enforced = report->enforced;
        mark_running(process);
        break;
    case REPORT_FAILED:
        fail(process, &report->failure);
        break;
    case REPORT_EXITED:
        take_exit(process, report);
        break;
    case REPORT_BREACH:
        take_breach(process, report->breach);
        break;
    case REPORT_EMPTY:
        empty_tree(process);
        break;
    case REPORT_DONE:
        process->answered++;
        process->group_signalled = report->group_signalled;
        process->answer_errnum = report->errnum;
        break;
    case REPORT_LOST:
        lose_keeper(process);
        break;
    }
    settle(process);
    announce(process);
}

static void give_up(struct process *process)
{
    /* A keeper that hangs, or that the command keeps stopped, is itself the obstacle. */
    if (process->answered < process->kill_ticket || keeper_link_was_stopped(process->keeper)) {
        keeper_link_abandon(process->keeper);
        process->give_up_at_ms = clock_now_ms() + GIVE_UP_MS;
        return;
    }
    process->unkillable = true;
    log_event("process.unkillable", "id=%s", process->record.id);
}

static void leave_queue(struct process *process)
{
    /* What the daemon finds before it has a keeper is about the cage, or a shortage. */
    struct spawn_failure failure = {.step = SPAWN_CAGE};

    if (process->cause)
        empty_tree(process);
    else if (run_may_start(process->run) && process_take_turn(process, &failure.error) < 0)
        fail(process, &failure);
}

void process_on_timer(int fd, short what, void *arg)
{
    struct process *process = arg;
    uint64_t now = clock_now_ms();
    (void)fd;
    (void)what;

    if (process->record.state == PROCESS_QUEUED)
        leave_queue(process);
    else if (timeouts_apply(process) && now >= total_deadline(process))
        begin_kill(process, REASON_TIMEOUT, process->timeout_grace_ms);
    else if (timeouts_apply(process) && now >= idle_deadline(process, now))
        begin_kill(process, REASON_IDLE_TIMEOUT, process->timeout_grace_ms);
    else if (process->tree == TREE_KILLING && now >= process->give_up_at_ms)
        give_up(process);
    else if (process->tree == TREE_LOST)
        sweep_strays(process);
    settle(process);
    announce(process);
}

void process_hold(struct process_watch *watch, uint64_t offset)
{
    struct process *process = watch->process;
    uint64_t slowest = LOG_NO_PIN;

    if (offset == watch->held_at)
        return;
    watch->held_at = offset;
    list_each (node, &process->watchers)
        slowest = min_of(slowest, container_of(node, struct process_watch, node)->held_at);
    pipes_hold(&process->pipes, slowest);
    if (offset == LOG_NO_PIN)
        output_log_trim(process->log);
}

/* Other writers may be waiting for room in a pipe that has just closed. */
static void announce_soon(struct process *process)
{
    event_active(process->timer, EV_TIMEOUT, 0);
}

int process_write_input(struct process *process, const char *data, size_t len, size_t *taken,
                        struct error *err)
{
    if (!process->record.tree_alive)
        return error_set(err, ERROR_CONFLICT, "the process has exited");
    if (pipes_write(&process->pipes, data, len, taken, err) < 0) {
        announce_soon(process);
        return -1;
    }
    process->record.stdin_bytes += *taken;
    return 0;
}

void process_close_input(struct process *process)
{
    pipes_close_input(&process->pipes);
    announce_soon(process);
}

int process_resize(struct process *process, struct terminal_size size, struct error *err)
{
    int terminal = pipes_terminal(&process->pipes);

    if (!process->record.pty.rows)
        return error_set(err, ERROR_CONFLICT, "the process has no terminal: its spec had no pty");
    if (!process->record.tree_alive)
        return error_set(err, ERROR_CONFLICT, "the process has exited");
    if (terminal >= 0 && terminal_resize(terminal, size) < 0)
        return error_errno(err, errno, "resize the terminal");
    /* A terminal that is not ours yet gets it in take_pipes. */
    process->resized = true;
    process->record.pty = size;
    return 0;
}
