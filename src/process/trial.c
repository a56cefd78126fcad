#include "execd/process/trial.h"

#include "internal.h"

struct trial {
    struct keeper_link *keeper;
    struct enforced enforced;
    trial_done_fn *on_done;
    void *arg;
};

static void on_report(void *arg, const struct report *report, int fds[PIPE_COUNT])
{
    struct trial *trial = arg;
    struct enforced enforced = trial->enforced;
    struct error err = report->failure.error;
    (void)fds;

    if (report->type == REPORT_STARTED)
        trial->enforced = report->enforced;
    if (report->type != REPORT_FAILED && report->type != REPORT_LOST && !report->empty)
        return;
    bool worked = report->empty && report->status == 0;
    if (!worked && report->type != REPORT_FAILED)
        error_record(&err, ERROR_BUSY, "a trial process was killed");
    keeper_link_release(trial->keeper);
    trial->keeper = NULL;
    trial->on_done(trial->arg, &enforced, worked ? NULL : &err);
}

int trial_start(struct supervisor *supervisor, const struct trial_request *request,
                trial_done_fn *on_done, void *arg, struct trial **started, struct error *err)
{
    struct launch launch = {
        .cwd = request->make_cwd,
        .state_fd = -1,
        .options = {.terminal = {request->terminal, 1}, .cwd_rule = CWD_MAKE, .trial = true}};
    struct trial *trial = malloc(sizeof *trial);

    if (!trial)
        return error_no_memory(err);
    *trial = (struct trial){.on_done = on_done, .arg = arg};
    if (supervisor_launch(supervisor, &launch, &request->cage, on_report, trial, &trial->keeper,
                          err) < 0) {
        free(trial);
        return -1;
    }
    *started = trial;
    return 0;
}

void trial_free(struct trial *trial)
{
    if (trial && trial->keeper) {
        keeper_link_abandon(trial->keeper);
        keeper_link_release(trial->keeper);
    }
    free(trial);
}
