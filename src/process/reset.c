/* Back to no processes, records or sessions. What starts afterwards is not touched. */
#include "session_internal.h"

uint64_t supervisor_reset(struct supervisor *supervisor)
{
    supervisor->reset_serial = supervisor->last_serial;
    sessions_close_all(supervisor);
    for (size_t i = supervisor->count; i--;) {
        struct process *process = supervisor->by_start[i];
        if (process->record.tree_alive)
            process_kill(process, PROCESS_DEFAULT_GRACE_MS);
        else
            supervisor_forget(supervisor, process);
    }
    return supervisor->reset_serial;
}

struct process *supervisor_next_doomed(const struct supervisor *supervisor, uint64_t mark)
{
    list_each (node, &supervisor->live) {
        struct process *process = container_of(node, struct process, in_stage);
        if (process->serial <= mark && process->record.tree_alive)
            return process;
    }
    return NULL;
}
