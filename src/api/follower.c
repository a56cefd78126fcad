#include "execd/api/follower.h"

#include <event2/event.h>
#include <inttypes.h>

#include "execd/base/clock.h"

#define MEASURE_WAIT_MS 100

int follower_find(const struct call *call, const char *id, struct process **process,
                  struct error *err)
{
    struct process *found = supervisor_find(call->api->supervisor, id);

    if (!found || process_record(found)->state == PROCESS_FAILED)
        return error_set(err, ERROR_NOT_FOUND, "no process %.100s", id);
    *process = found;
    return 0;
}

int follower_check_offset(const struct process *process, uint64_t offset, struct error *err)
{
    uint64_t end = output_log_end(process_log(process));

    if (offset > end)
        return error_invalid(err, "offset %" PRIu64 " is past the end of the output, %" PRIu64,
                             offset, end);
    return 0;
}

void follower_step(struct follower *follower)
{
    struct error err;

    if (!http_open(follower->call.request))
        return;
    http_resume_body(follower->call.request);
    if (follower->kind->step(follower, &err) < 0)
        call_fail(&follower->call, &err);
}

static void on_change(struct process_watch *watch)
{
    follower_step(container_of(watch, struct follower, watch));
}

static void on_timer(int fd, short what, void *arg)
{
    struct follower *follower = arg;
    (void)fd;
    (void)what;

    follower->wake_at_ms = CLOCK_NEVER;
    follower_step(follower);
}

static void on_writable(void *arg)
{
    follower_step(arg);
}

static size_t on_body(void *arg, const char *data, size_t len)
{
    struct follower *follower = arg;
    struct error err;
    size_t taken = len;

    if (follower->kind->take_body(follower, data, len, &taken, &err) < 0)
        call_fail(&follower->call, &err);
    return taken;
}

static void on_body_end(void *arg)
{
    struct follower *follower = arg;

    follower->body_ended = true;
    follower_step(follower);
}

static void on_release(void *arg, bool answered)
{
    struct follower *follower = arg;

    if (follower->kind->done)
        follower->kind->done(follower);
    if (follower->process && follower->kill_on_leave && !answered)
        process_kill(follower->process, PROCESS_OWN_GRACE);
    api_set_busy(follower->call.api, &follower->busy, false);
    follower_unwatch(follower);
    event_drop(&follower->timer);
    free(follower);
}

void *follower_new(struct call *call, const struct follower_kind *kind, struct error *err)
{
    static const struct http_handler plain = {.on_writable = on_writable, .on_release = on_release};
    /* A process's input may be silent for as long as it likes. */
    static const struct http_handler with_body = {on_body, on_body_end, on_writable, on_release,
                                                  .body_may_rest = true};
    struct follower *follower = calloc(1, kind->size);

    if (!follower || !(follower->timer = evtimer_new(call->api->base, on_timer, follower))) {
        free(follower);
        (void)error_no_memory(err);
        return NULL;
    }
    follower->kind = kind;
    follower->call = call_keep(call);
    follower->wake_at_ms = CLOCK_NEVER;
    http_attach(call->request, kind->take_body ? &with_body : &plain, follower);
    return follower;
}

void follower_watch(struct follower *follower, struct process *process)
{
    follower->process = process;
    follower->record = process_record(process);
    process_watch(process, &follower->watch, on_change);
}

void follower_unwatch(struct follower *follower)
{
    if (follower->process)
        process_unwatch(&follower->watch);
    follower->process = NULL;
    follower->record = NULL;
}

int follower_start(struct follower *follower, const struct process_spec *spec, bool hold,
                   struct error *err)
{
    struct process *process;

    if (supervisor_start(follower->call.api->supervisor, spec, &process, &follower->joined, err) <
        0)
        return -1;
    follower_watch(follower, process);
    api_set_busy(follower->call.api, &follower->busy, true);
    follower->holds = hold && !follower->joined;
    follower_advance(follower, 0);
    return 0;
}

void follower_advance(struct follower *follower, uint64_t offset)
{
    if (follower->holds)
        process_hold(&follower->watch, offset);
    follower->holds &= offset != LOG_NO_PIN;
}

uint64_t follower_stop(const struct follower *follower, uint64_t end_at_first)
{
    /* Descendants may write on for ever, so a reader that saw the exit ends with it. */
    if (follower->record->state == PROCESS_EXITED)
        return max_of(follower->record->exit_offset, end_at_first);
    return output_log_end(process_log(follower->process));
}

bool follower_due(struct follower *follower, uint64_t deadline_ms)
{
    if (deadline_ms <= clock_now_ms())
        return true;
    /* An earlier wake-up stands: its step asks again. So a busy stream never touches the timer. */
    if (deadline_ms < follower->wake_at_ms) {
        follower->wake_at_ms = deadline_ms;
        timer_at(follower->timer, deadline_ms);
    }
    return false;
}

int follower_started(const struct follower *follower, struct error *err)
{
    if (follower->record->state != PROCESS_FAILED)
        return !process_waiting(follower->record);
    *err = follower->record->failure.error;
    return -1;
}

bool follower_measured(struct follower *follower)
{
    struct error ignored;

    if (!follower->usage_ticket) {
        if (process_measure(follower->process, &follower->usage_ticket, &ignored) < 0)
            return true;
        follower->usage_deadline_ms = clock_now_ms() + MEASURE_WAIT_MS;
    }
    return process_answered(follower->process, follower->usage_ticket, &ignored) != 0 ||
           follower_due(follower, follower->usage_deadline_ms);
}

int follower_killed(const struct follower *follower, struct error *err)
{
    if (process_unkillable(follower->process))
        return error_set(err, ERROR_INTERNAL,
                         "process %s: a part of its tree has outlived SIGKILL; it may belong to "
                         "another user, or be stuck in the kernel",
                         follower->record->id);
    return !follower->record->tree_alive;
}

int follower_all_killed(struct follower *follower, dying_fn *next, uint64_t mark, struct error *err)
{
    int killed = follower->process ? follower_killed(follower, err) : 1;

    if (killed <= 0)
        return killed;
    follower_unwatch(follower);
    struct process *process = next(follower->call.api->supervisor, mark);
    if (!process)
        return 1;
    follower_watch(follower, process);
    return follower_killed(follower, err);
}

bool follower_may_write(struct follower *follower, size_t work)
{
    if (work < FOLLOWER_TURN_BYTES)
        return http_writable(follower->call.request);
    http_want_writable(follower->call.request);
    return false;
}
