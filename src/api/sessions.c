#include "execd/api/sessions.h"

#define SHOWN_OUTPUT_BYTES 200

struct opening {
    struct follower follower;
    session_reply_fn *reply;
};

struct closing {
    struct follower follower;
    uint64_t mark;
    int status;
};

static int explain_no_state(const struct follower *follower, struct error *err)
{
    const struct process_record *record = follower->record;
    struct output_log *log = process_log(follower->process);
    struct log_span said = {.data = ""};

    if (record->state_error->code == ERROR_TOO_LARGE || record->state_error->code == ERROR_BUSY) {
        *err = *record->state_error;
        return -1;
    }
    if (output_log_start(log) < output_log_end(log) &&
        !output_log_read(log, output_log_start(log), &said))
        said = (struct log_span){.data = ""};
    return error_set(err, ERROR_SPAWN_FAILED,
                     "the session's first shell left no state: it ended by %s with code %d%s%.*s",
                     exit_reason_name(record->reason), record->exit_code, said.len ? ": " : "",
                     (int)min_of(said.len, SHOWN_OUTPUT_BYTES), said.data);
}

int session_opened(const struct follower *follower, struct error *err)
{
    if (follower_started(follower, err) < 0)
        return -1;
    if (follower->record->state != PROCESS_EXITED)
        return 0;
    return follower->record->state_saved ? 1 : explain_no_state(follower, err);
}

static int step_open(struct follower *follower, struct error *err)
{
    struct session *session;
    int opened = session_opened(follower, err);

    if (opened <= 0)
        return opened;
    if (session_find(follower->call.api->supervisor, follower->record->session, &session, err) < 0)
        return -1;
    container_of(follower, struct opening, follower)->reply(&follower->call, session);
    return 0;
}

int session_serve_open(struct call *call, const struct session_spec *spec, session_reply_fn *reply,
                       struct error *err)
{
    static const struct follower_kind kind = {sizeof(struct opening), .step = step_open};
    struct opening *opening = follower_new(call, &kind, err);
    struct process *process;

    if (!opening || session_open(call->api->supervisor, spec, &process, err) < 0)
        return -1;
    opening->reply = reply;
    opening->follower.kill_on_leave = true;
    follower_watch(&opening->follower, process);
    return 0;
}

static int step_close(struct follower *follower, struct error *err)
{
    const struct closing *closing = container_of(follower, struct closing, follower);
    int killed = follower_all_killed(follower, session_next_dying, closing->mark, err);

    if (killed <= 0)
        return killed;
    call_reply_empty(&follower->call, closing->status);
    return 0;
}

int session_serve_close(struct call *call, struct session *session, bool kill_all, int status,
                        struct error *err)
{
    static const struct follower_kind kind = {sizeof(struct closing), .step = step_close};
    struct closing *closing = follower_new(call, &kind, err);

    if (!closing)
        return -1;
    closing->mark = session_close(session, kill_all);
    closing->status = status;
    follower_step(&closing->follower);
    return 0;
}
