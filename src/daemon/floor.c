#include "floor.h"

#include <event2/event.h>
#include <fcntl.h>

#include "execd/api/confinement_fields.h"
#include "execd/base/fd.h"
#include "execd/process/trial.h"

#define MAX_POLICY_BYTES MIB

struct policy_file {
    struct policy_request request;
    struct arena arena;
    cJSON *json;
};

struct proof {
    bool done, failed;
    struct error *err;
};

static const struct field policy_fields[] = {
    FIELD("user", STRING, struct policy_request, user),
    CONFINEMENT_FIELDS(struct policy_request, confinement),
    {0},
};

static int policy_file_read(struct policy_file *file, const char *path, struct error *err)
{
    struct field_decoder decoder = {.arena = &file->arena, .target = &file->request};
    scoped_buf struct buf text = {0};

    if (!fd_read_file(AT_FDCWD, path, MAX_POLICY_BYTES, &text, err) ||
        json_parse(text.data, text.len, &file->json, err) < 0)
        return -1;
    if (!cJSON_IsObject(file->json))
        return error_invalid(err, "it must hold a JSON object");
    return fields_from_json(&decoder, policy_fields, file->json, err);
}

static void policy_file_done(struct policy_file *file)
{
    json_done(&file->json);
    arena_done(&file->arena);
}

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
