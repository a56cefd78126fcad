/* What the daemon asks of a running process's keeper. Answers come in the order of the questions.
 */
#include <signal.h>

#include "internal.h"
#include "terminal.h"

#define MAX_OPEN_QUESTIONS 64

static int ask(struct process *process, struct order order, uint64_t *ticket, struct error *err)
{
    if (process_waiting(&process->record))
        return error_set(err, ERROR_CONFLICT, "the process has not started yet");
    if (!process->keeper)
        return error_set(err, ERROR_CONFLICT, "the process has exited");
    /* The keeper's socket must always have room for a kill. */
    if (process->asked - process->answered >= MAX_OPEN_QUESTIONS)
        return error_set(err, ERROR_BUSY, "the process's keeper is busy");
    if (keeper_link_send(process->keeper, order, err) < 0)
        return -1;
    *ticket = ++process->asked;
    return 0;
}

int process_signal(struct process *process, int signal, uint64_t *ticket, struct error *err)
{
    int terminal = pipes_terminal(&process->pipes);
    struct order order = {.type = ORDER_SIGNAL,
                          .signal = signal,
                          .group = terminal < 0 ? 0 : terminal_foreground(terminal)};

    process->sent_sigkill |= signal == SIGKILL;
    return ask(process, order, ticket, err);
}

int process_pause(struct process *process, bool paused, uint64_t *ticket, struct error *err)
{
    if (process->tree == TREE_KILLING)
        return error_set(err, ERROR_CONFLICT, "the process is being killed");
    return ask(process, (struct order){.type = paused ? ORDER_PAUSE : ORDER_RESUME}, ticket, err);
}

int process_measure(struct process *process, uint64_t *ticket, struct error *err)
{
    /* Each one searches /proc, so callers share the one that is under way. */
    if (process->answered >= process->measure_ticket &&
        ask(process, (struct order){.type = ORDER_MEASURE}, &process->measure_ticket, err) < 0)
        return -1;
    *ticket = process->measure_ticket;
    return 0;
}

int process_answered(const struct process *process, uint64_t ticket, struct error *err)
{
    if (process->answered < ticket && process->keeper)
        return 0;
    if (process->answered < ticket || process->answer_errnum == ESRCH)
        return error_set(err, ERROR_CONFLICT, "the process has exited");
    if (process->answer_errnum == ENOSYS)
        return error_set(err, ERROR_UNSUPPORTED, "there is no /proc in which to find the tree");
    if (process->answer_errnum == ETIMEDOUT)
        return error_set(err, ERROR_CONFLICT,
                         "a part of the tree did not stop; it may belong to another user, or be "
                         "continued by something else. All of it runs on");
    if (process->answer_errnum)
        return error_errno(err, process->answer_errnum, "signal the process");
    return 1;
}
