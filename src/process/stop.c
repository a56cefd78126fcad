/*
 * Ends every tree at once. Each keeper signals its leader's group, and the daemon finds all the
 * other groups in one search of /proc: a search by each of a thousand keepers takes many seconds.
 */
#include <signal.h>

#include "execd/base/clock.h"
#include "internal.h"
#include "tree.h"

/* By then most trees have gone, of the signal to their leader's group. */
#define FIRST_SWEEP_MS 50
#define SWEEP_PAUSE_MS 20

void supervisor_stop(struct supervisor *supervisor, uint64_t grace_ms)
{
    if (!supervisor->stopping)
        supervisor->sweep_at_ms = clock_now_ms() + FIRST_SWEEP_MS;
    supervisor->stopping = true;
    list_each (node, &supervisor->live)
        process_kill(container_of(node, struct process, in_stage), grace_ms);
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
            keeper_link_pid(process->keeper), skip ? process->record.pid : 0, process->mark};
        process->sweep = SWEEP_OWES_KILL;
    }
    if (filter.root_count)
        (void)tree_signal(&filter, signal);
}

bool supervisor_stopped(struct supervisor *supervisor)
{
    if (supervisor->live_count && clock_now_ms() >= supervisor->sweep_at_ms) {
        sweep(supervisor, SIGKILL);
        sweep(supervisor, SIGTERM);
        supervisor->sweep_at_ms = clock_now_ms() + SWEEP_PAUSE_MS;
    }
    return keeper_pool_wind_down(supervisor->keepers) && !supervisor->live_count;
}
