/* Waiting for, signalling, pausing and killing one process. */
#include "execd/base/clock.h"
#include "execd/base/signals.h"
#include "internal.h"

#define ANSWER_WAIT_MS 5000

struct control_args {
    uint64_t wait_ms;
    bool forget;
    const char *signal;
};

struct control {
    struct follower follower;
    uint64_t deadline_ms;
    bool forget;
    uint64_t ticket;
};

static int step_get(struct follower *follower, struct error *err)
{
    const struct control *control = container_of(follower, struct control, follower);

    if (follower_started(follower, err) < 0)
        return -1;
    if ((follower->record->state == PROCESS_EXITED ||
         follower_due(follower, control->deadline_ms)) &&
        follower_measured(follower))
        record_reply(follower, 200);
    return 0;
}

static int handle_get(struct call *call, const void *args, struct error *err)
{
    static const struct follower_kind kind = {sizeof(struct control), .step = step_get};
    struct control *control = record_follow(call, &kind, err);

    if (!control)
        return -1;
    control->deadline_ms = clock_now_ms() + ((const struct control_args *)args)->wait_ms;
    follower_step(&control->follower);
    return 0;
}

static int step_delete(struct follower *follower, struct error *err)
{
    int killed = follower_killed(follower, err);

    if (killed <= 0)
        return killed;
    if (follower_started(follower, err) < 0)
        return -1;
    if (container_of(follower, struct control, follower)->forget)
        supervisor_forget(follower->call.api->supervisor, follower->process);
    process_mark_delivered(follower->process);
    record_reply(follower, 200);
    return 0;
}

static int handle_delete(struct call *call, const void *args, struct error *err)
{
    static const struct follower_kind kind = {sizeof(struct control), .step = step_delete};
    struct control *control = record_follow(call, &kind, err);

    if (!control)
        return -1;
    control->forget = ((const struct control_args *)args)->forget;
    process_kill(control->follower.process, PROCESS_OWN_GRACE);
    follower_step(&control->follower);
    return 0;
}

/* 1 once the keeper has done it, 0 before. */
static int is_answered(struct follower *follower, struct error *err)
{
    const struct control *control = container_of(follower, struct control, follower);
    int answered = process_answered(follower->process, control->ticket, err);

    if (answered == 0 && follower_due(follower, control->deadline_ms))
        return error_set(err, ERROR_INTERNAL,
                         "the process's keeper does not answer; it may still act on this");
    return answered;
}

static int await_answer(struct control *control)
{
    control->deadline_ms = clock_now_ms() + ANSWER_WAIT_MS;
    follower_step(&control->follower);
    return 0;
}

static int step_signal(struct follower *follower, struct error *err)
{
    int answered = is_answered(follower, err);

    if (answered > 0)
        call_reply_empty(&follower->call, 204);
    return answered < 0 ? -1 : 0;
}

int signal_named(const char *name, struct error *err)
{
    int signal = signal_parse(name);

    return signal ? signal
                  : error_invalid(err, "unknown signal \"%.40s\"; use a name such as SIGINT", name);
}

static int handle_signal(struct call *call, const void *args, struct error *err)
{
    static const struct follower_kind kind = {sizeof(struct control), .step = step_signal};
    int signal = signal_named(((const struct control_args *)args)->signal, err);

    if (signal < 0)
        return -1;
    struct control *control = record_follow(call, &kind, err);
    if (!control || process_signal(control->follower.process, signal, &control->ticket, err) < 0)
        return -1;
    return await_answer(control);
}

static int step_pause(struct follower *follower, struct error *err)
{
    int answered = is_answered(follower, err);

    if (answered > 0)
        record_reply(follower, 200);
    return answered < 0 ? -1 : 0;
}

static int handle_pause_or_resume(struct call *call, const void *args, struct error *err)
{
    static const struct follower_kind kind = {sizeof(struct control), .step = step_pause};
    struct control *control = record_follow(call, &kind, err);
    (void)args;

    if (!control || process_pause(control->follower.process, call->route == &route_pause,
                                  &control->ticket, err) < 0)
        return -1;
    return await_answer(control);
}

static const struct field get_fields[] = {
    FIELD("wait_ms", UINT, struct control_args, wait_ms),
    {0},
};
static const struct field delete_fields[] = {
    FIELD("forget", BOOL, struct control_args, forget),
    {0},
};
static const struct field signal_fields[] = {
    FIELD("signal", STRING, struct control_args, signal, .required = true),
    {0},
};

const struct route route_get = {"GET", "/v1/processes/{id}", handle_get,
                                sizeof(struct control_args), .query = get_fields};
const struct route route_delete = {"DELETE", "/v1/processes/{id}", handle_delete,
                                   sizeof(struct control_args), .query = delete_fields};
const struct route route_signal = {"POST", "/v1/processes/{id}/signal", handle_signal,
                                   sizeof(struct control_args), .body = signal_fields};
const struct route route_pause = {"POST", "/v1/processes/{id}/pause",
                                  .handle = handle_pause_or_resume};
const struct route route_resume = {"POST", "/v1/processes/{id}/resume",
                                   .handle = handle_pause_or_resume};
