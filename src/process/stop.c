/*
 * Ends every tree at once. Each keeper signals its leader's group, and the daemon finds all the
 * other groups in one search of /proc: a search by each of a thousand keepers takes many seconds.
 */
#include <signal.h>

#include "execd/base/clock.h"
#include "internal.h"
#include "tree.h"

/* By then the keepers have their orders, and most trees have gone. */
#define TERM_AFTER_MS 50
#define SWEEP_PAUSE_MS 20

void supervisor_stop(struct supervisor *supervisor, uint64_t grace_ms)
{
    uint64_t longest_grace_ms = 0;
    bool again = supervisor->stopping;

    supervisor->stopping = true;
    list_each (node, &supervisor->live) {
        struct process *process = container_of(node, struct process, in_stage);
        longest_grace_ms = max_of(longest_grace_ms, min_of(process->grace_ms, grace_ms));
        process_kill(process, grace_ms);
    }
    uint64_t now = clock_now_ms();
    uint64_t kill_at_ms = now + max_of(longest_grace_ms, TERM_AFTER_MS);
    supervisor->stop_kill_at_ms =
        again ? min_of(supervisor->stop_kill_at_ms, kill_at_ms) : kill_at_ms;
    if (!again)
        supervisor->stop_term_at_ms = now + TERM_AFTER_MS;
}

static void signal_other_groups(const struct supervisor *supervisor, int signal)
{
    scoped_mem struct tree_root *roots = calloc(supervisor->live_count, sizeof *roots);
    struct tree_filter filter = {.roots = roots};

    if (!roots)
        return;
    list_each (node, &supervisor->live) {
        const struct process *process = container_of(node, struct process, in_stage);
        if (!process->keeper)
            continue;
        /* A keeper can lose sight of the group once its leader has gone, so SIGKILL spares none. */
        roots[filter.root_count++] = (struct tree_root){
            keeper_link_pid(process->keeper), signal == SIGKILL ? 0 : process->record.pid};
    }
    (void)tree_signal(&filter, signal);
}

bool supervisor_stopped(struct supervisor *supervisor)
{
    uint64_t now = clock_now_ms();

    if (supervisor->live_count && now >= supervisor->stop_kill_at_ms) {
        signal_other_groups(supervisor, SIGKILL);
        supervisor->stop_term_at_ms = CLOCK_NEVER;
        supervisor->stop_kill_at_ms = clock_now_ms() + SWEEP_PAUSE_MS;
    } else if (supervisor->live_count && now >= supervisor->stop_term_at_ms) {
        signal_other_groups(supervisor, SIGTERM);
        supervisor->stop_term_at_ms = CLOCK_NEVER;
    }
    return keeper_pool_wind_down(supervisor->keepers) && !supervisor->live_count;
}
