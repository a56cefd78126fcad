#include "floor.h"

#include <event2/event.h>

#include "execd/api/confinement_fields.h"
#include "execd/process/trial.h"

struct proof {
    bool done, failed;
    struct error *err;
};

int floor_make(const struct options *options, struct confiner **confiner, struct error *err)
{
    __attribute__((cleanup(policy_file_done))) struct policy_file file = {0};

    if (options->policy && policy_file_read(&file, options->policy, err) < 0)
        return error_wrap(err, "--policy %s", options->policy);
    return confiner_new(options->policy ? &file.request : NULL, options->cgroups == CGROUPS_AUTO,
                        confiner, err);
}

static void on_trial_done(void *arg, const struct enforced *enforced, const struct error *err)
{
    struct proof *proof = arg;
    (void)enforced;

    proof->done = true;
    proof->failed = err != NULL;
    if (err)
        *proof->err = *err;
}

int floor_prove(struct event_base *base, struct supervisor *supervisor, struct error *err)
{
    static const struct confinement_request nothing_more;
    struct proof proof = {.err = err};
    struct trial *trial;

    if (trial_start(supervisor, &(struct trial_request){.cage.confinement = &nothing_more},
                    on_trial_done, &proof, &trial, err) < 0)
        return error_wrap(err, "--policy");
    while (!proof.done && event_base_loop(base, EVLOOP_ONCE) == 0)
        ;
    trial_free(trial);
    if (!proof.done)
        return error_errno(err, errno, "run the event loop");
    return proof.failed ? error_wrap(err, "--policy") : 0;
}
