/* The two routes that take a spec. */
#include "execd/api/confinement_fields.h"
#include "internal.h"

struct start {
    struct process_spec spec;
    struct bytes stdin_base64;
    struct output_query output;
};

static const struct field pty_fields[] = {
    TERMINAL_SIDE("rows", struct terminal_size, rows, .fallback = TERMINAL_ROWS),
    TERMINAL_SIDE("cols", struct terminal_size, cols, .fallback = TERMINAL_COLS),
    {0},
};

static const struct field spec_fields[] = {
    FIELD("argv", STRINGS, struct start, spec.argv),
    FIELD("command", STRING, struct start, spec.command),
    FIELD("id", STRING, struct start, spec.id),
    FIELD("cwd", STRING, struct start, spec.cwd),
    FIELD("env", ENV, struct start, spec.env),
    FIELD("user", STRING, struct start, spec.user),
    FIELD("stdin", BYTES, struct start, spec.input),
    FIELD("stdin_base64", BASE64, struct start, stdin_base64),
    FIELD("stdin_open", BOOL, struct start, spec.stdin_open),
    FIELD_OBJECT("pty", struct terminal_size, struct start, spec.pty, .fields = pty_fields),
    FIELD("session", STRING, struct start, spec.session),
    FIELD("timeout_ms", UINT, struct start, spec.timeout_ms),
    FIELD("idle_timeout_ms", UINT, struct start, spec.idle_timeout_ms),
    FIELD("kill_grace_ms", UINT, struct start, spec.kill_grace_ms,
          .fallback = PROCESS_DEFAULT_GRACE_MS),
    CONFINEMENT_FIELDS(struct start, spec.confinement),
    {0},
};

static const struct field exec_query[] = {
    STREAM_FIELDS(struct start),
    RESULT_FIELDS(struct start, FIELD_ABSENT),
    ENCODING_FIELD(struct start),
    {0},
};

static int make_spec(const struct start *start, struct process_spec *spec, struct error *err)
{
    if (start->spec.input.data && start->stdin_base64.data)
        return error_invalid(err, "give at most one of stdin and stdin_base64");
    *spec = start->spec;
    if (start->stdin_base64.data)
        spec->input = start->stdin_base64;
    return 0;
}

static int handle_exec(struct call *call, const void *args, struct error *err)
{
    const struct start *start = args;
    struct output_query query = start->output;
    struct process_spec spec;

    if (make_spec(start, &spec, err) < 0)
        return -1;
    spec.takes_turn = true;
    if (query.format == FIELD_ABSENT && !stream_accepts_sse(call)) {
        if (query.stream != FIELD_ABSENT)
            return error_invalid(err, "stream applies only together with format");
        return result_serve(call, &spec, &query, err);
    }
    if (query.wait_ms != FIELD_ABSENT || query.max_output_bytes != FIELD_ABSENT)
        return error_invalid(err, "wait_ms and max_output_bytes apply to a result, not to a "
                                  "stream (format, or Accept: text/event-stream)");
    query.follow = true;
    return stream_serve(call, &spec, &query, err);
}

static int step_start(struct follower *follower, struct error *err)
{
    int started = follower_started(follower, err);

    if (started <= 0 && follower->record->state != PROCESS_QUEUED)
        return started;
    http_add_header(follower->call.request, "Execd-Process-Id", follower->record->id);
    record_reply(follower, follower->joined ? 200 : 201);
    return 0;
}

static int handle_start(struct call *call, const void *args, struct error *err)
{
    static const struct follower_kind kind = {sizeof(struct follower), .step = step_start};
    struct follower *follower = follower_new(call, &kind, err);
    struct process_spec spec;

    if (!follower || make_spec(args, &spec, err) < 0 ||
        follower_start(follower, &spec, false, err) < 0)
        return -1;
    follower_step(follower);
    return 0;
}

const struct route route_exec = {"POST",
                                 "/v1/exec",
                                 handle_exec,
                                 sizeof(struct start),
                                 .query = exec_query,
                                 .body = spec_fields};
const struct route route_start = {"POST", "/v1/processes", handle_start, sizeof(struct start),
                                  .body = spec_fields};
