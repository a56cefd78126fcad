/*
 * Ends many trees at once. Each keeper signals its leader's group, and the daemon finds all the
 * other groups in one search of /proc: a search by each of a thousand keepers takes many seconds.
 */
#include <event2/event.h>
#include <signal.h>

#include "execd/base/clock.h"
#include "internal.h"
#include "tree.h"

/* By then most trees have gone, of the signal to their leader's group. */
#define FIRST_SWEEP_MS 50
#define SWEEP_PAUSE_MS 20
/* Up to this many dying trees, each keeper searches for itself, which keeps the loop free. */
#define CROWD 16

void supervisor_stop(struct supervisor *supervisor, uint64_t grace_ms)
{
    supervisor->stopping = true;
    list_each (node, &supervisor->live)
        process_kill(container_of(node, struct process, in_stage), grace_ms);
}

bool supervisor_takes_sweep(struct supervisor *supervisor)
{
    size_t dying = 0;

    list_each (node, &supervisor->live)
        dying += container_of(node, struct process, in_stage)->tree == TREE_KILLING;
    if (!supervisor->stopping && dying <= CROWD)
        return false;
    if (supervisor->sweep_at_ms > clock_now_ms() + FIRST_SWEEP_MS) {
        supervisor->sweep_at_ms = clock_now_ms() + FIRST_SWEEP_MS;
        timer_at(supervisor->sweep_timer, supervisor->sweep_at_ms);
    }
    return true;
}

static bool is_due(const struct process *process, int signal)
{
    /* Until the keeper knows of the kill, it would take a death for the command's own doing. */
    if (process->sweep == SWEEP_BY_KEEPER || !process->keeper ||
        process->answered < process->kill_ticket)
        return false;
    if (signal == SIGTERM)
        return process->sweep == SWEEP_OWES_TERM;
    return process->sweep == SWEEP_OWES_KILL && clock_now_ms() >= process->kill_at_ms;
}

static void sweep(const struct supervisor *supervisor, int signal)
{
    scoped_mem struct tree_root *roots = calloc(supervisor->live_count, sizeof *roots);
    struct tree_filter filter = {.roots = roots};

    if (!roots)
        return;
    list_each (node, &supervisor->live) {
        struct process *process = container_of(node, struct process, in_stage);
        if (!is_due(process, signal))
            continue;
        bool skip = signal == SIGTERM && process->group_signalled;
        roots[filter.root_count++] = (struct tree_root){
            keeper_link_pid(process->keeper), skip ? process->record.pid : 0, process->mark, 0};
        process->sweep = SWEEP_OWES_KILL;
    }
    if (filter.root_count)
        (void)tree_signal(&filter, signal);
}

/* What could not be killed must not hold up later trees. */
static bool is_lost_like(const struct process *process, const struct process *asker, bool alone)
{
    if (alone)
        return process == asker;
    return process->tree == TREE_LOST && process->unkillable == asker->unkillable;
}

void supervisor_sweep_lost(const struct process *asker, bool alone)
{
    struct supervisor *supervisor = asker->supervisor;
    scoped_mem struct tree_root *roots = calloc(supervisor->live_count, sizeof *roots);
    struct tree_filter filter = {.roots = roots};
    bool shared = keeper_pool_needs_marks(supervisor->keepers), found = false;
    pid_t self = getpid();

    if (!roots)
        return;
    list_each (node, &supervisor->live) {
        const struct process *process = container_of(node, struct process, in_stage);
        pid_t leader = process->record.pid;
        if (!is_lost_like(process, asker, alone))
            continue;
        roots[filter.root_count++] =
            (struct tree_root){self, 0, process->mark, shared ? leader : 0};
        if (tree_holds_group(leader)) {
            (void)kill(-leader, SIGKILL);
            found = true;
        }
    }
    found |= tree_signal(&filter, SIGKILL) != 0;
    bool cgroup = confiner_clear_stale(supervisor->confiner);
    list_each (node, &supervisor->live) {
        struct process *process = container_of(node, struct process, in_stage);
        if (is_lost_like(process, asker, alone) && process->strays != STRAYS_NONE)
            process->strays = found ? STRAYS_SOME : cgroup ? STRAYS_CGROUP : STRAYS_NONE;
    }
    supervisor->lost_swept_ms = clock_now_ms();
}

void supervisor_on_sweep_timer(int fd, short what, void *arg)
{
    struct supervisor *supervisor = arg;
    uint64_t pause_ms = CLOCK_NEVER;
    (void)fd;
    (void)what;

    if (supervisor->live_count) {
        sweep(supervisor, SIGKILL);
        sweep(supervisor, SIGTERM);
    }
    list_each (node, &supervisor->live) {
        const struct process *process = container_of(node, struct process, in_stage);
        if (process->tree == TREE_KILLING && process->sweep != SWEEP_BY_KEEPER)
            pause_ms = min_of(pause_ms, process->unkillable ? UNKILLABLE_SWEEP_MS : SWEEP_PAUSE_MS);
    }
    supervisor->sweep_at_ms = pause_ms == CLOCK_NEVER ? CLOCK_NEVER : clock_now_ms() + pause_ms;
    timer_at(supervisor->sweep_timer, supervisor->sweep_at_ms);
}

bool supervisor_stopped(struct supervisor *supervisor)
{
    return keeper_pool_wind_down(supervisor->keepers) && !supervisor->live_count;
}
