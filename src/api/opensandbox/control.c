/* A command after its start: interrupting it, its status, its log. */
#include "execd/api/sessions.h"
#include "execd/base/json_writer.h"
#include "execd/process/cursor.h"
#include "internal.h"

struct control_query {
    const char *id;
    uint64_t cursor;
};

static int step_interrupt(struct follower *follower, struct error *err)
{
    int killed = follower_killed(follower, err);

    if (killed > 0)
        call_reply_empty(&follower->call, 200);
    return killed < 0 ? -1 : 0;
}

int control_kill(struct call *call, struct process *process, struct error *err)
{
    static const struct follower_kind kind = {sizeof(struct follower), .step = step_interrupt};
    struct follower *follower = follower_new(call, &kind, err);

    if (!follower)
        return -1;
    follower_watch(follower, process);
    process_kill(process, PROCESS_OWN_GRACE);
    follower_step(follower);
    return 0;
}

static int handle_interrupt(struct call *call, const void *args, struct error *err)
{
    const char *id = ((const struct control_query *)args)->id;
    struct session *session;

    if (!id || !*id) {
        opensandbox_reply_error(call, 400, "MISSING_QUERY", "the query parameter id is required");
        return 0;
    }
    struct process *process = supervisor_find(call->api->supervisor, id);
    if (process && !process_ended(process_record(process)))
        return control_kill(call, process, err);
    if (!process && session_find(call->api->supervisor, id, &session, err) == 0)
        return session_serve_close(call, session, true, 200, err);
    return code_interrupt(call, id, err);
}

/* The command's text; for argv, the arguments as a JSON array. */
static void write_content(struct buf *out, const struct process_record *record)
{
    scoped_buf struct buf array = {0};

    if (record->command) {
        json_string(out, "content", record->command);
        return;
    }
    json_open(&array, NULL, '[');
    for (size_t i = 0; i < record->argv.count; i++)
        json_string(&array, NULL, record->argv.items[i]);
    json_close(&array, ']');
    json_string(out, "content", buf_string(&array));
    out->failed |= array.failed;
}

static int handle_status(struct call *call, const void *args, struct error *err)
{
    const struct process *process = supervisor_find(call->api->supervisor, call->params[0]);
    char text[OUTCOME_TEXT_SIZE];
    (void)args;

    if (!process) {
        error_record(err, ERROR_NOT_FOUND, "no command %.100s", call->params[0]);
        opensandbox_reply_error(call, 404, "INVALID_REQUEST_BODY", err->message);
        return 0;
    }
    const struct process_record *record = process_record(process);
    struct buf *out = call_buffer(call);
    json_open(out, NULL, '{');
    json_string(out, "id", record->id);
    write_content(out, record);
    json_bool(out, "running", !process_ended(record));
    json_time(out, "started_at", record->started_unix_ms);
    if (process_ended(record)) {
        json_time(out, "finished_at",
                  record->started_unix_ms + (int64_t)process_duration_ms(process));
        json_int(out, "exit_code", command_exit_code(record));
        if (!process_succeeded(record))
            json_string(out, "error", command_failure(record, text));
    }
    json_close(out, '}');
    call_reply_json(call, 200, out);
    return 0;
}

struct logs {
    struct follower follower;
    struct log_cursor cursor;
    uint64_t stop;
};

/* The dialect has no way to mark a gap: what is no longer kept is left out. */
static int step_logs(struct follower *follower, struct error *err)
{
    struct logs *logs = container_of(follower, struct logs, follower);
    (void)err;

    for (size_t work = 0; follower_may_write(follower, work);) {
        struct buf *out = call_buffer(&follower->call);
        struct log_piece piece;
        while (out->len < FOLLOWER_BATCH_BYTES && !out->failed &&
               log_cursor_next(&logs->cursor, logs->stop, false, &piece)) {
            buf_add(out, piece.span.data, piece.span.len);
            work += piece.span.len + FOLLOWER_PIECE_COST;
        }
        (logs->cursor.next < logs->stop ? http_write : http_end)(follower->call.request, out);
    }
    return 0;
}

static size_t unfinished_bytes(struct output_log *log)
{
    uint64_t end = output_log_end(log);
    struct log_span last;

    if (end == output_log_start(log) || !output_log_read(log, end - 1, &last))
        return 0;
    return output_log_position(log, end).partial[last.stream].len;
}

static int handle_logs(struct call *call, const void *args, struct error *err)
{
    static const struct follower_kind kind = {sizeof(struct logs), .step = step_logs};
    struct process *process = supervisor_find(call->api->supervisor, call->params[0]);
    uint64_t from = ((const struct control_query *)args)->cursor;

    if (!process)
        return error_invalid(err, "no command %.100s", call->params[0]);
    if (process_record(process)->tag == foreground_tag)
        return error_invalid(err, "command %s did not run in the background", call->params[0]);
    struct logs *logs = follower_new(call, &kind, err);
    if (!logs)
        return -1;
    follower_watch(&logs->follower, process);
    logs->stop = output_log_end(process_log(process));
    /* The SDKs decode each reply alone, so the start of a character waits for its rest. */
    if (!process_ended(process_record(process)))
        logs->stop -=
            min_of(unfinished_bytes(process_log(process)), logs->stop - min_of(from, logs->stop));
    log_cursor_init(&logs->cursor, process_log(process), min_of(from, logs->stop), false);
    http_start(call->request, 200, "text/plain; charset=utf-8");
    http_add_number(call->request, "EXECD-COMMANDS-TAIL-CURSOR", logs->stop);
    follower_step(&logs->follower);
    return 0;
}

static const struct field interrupt_fields[] = {
    FIELD("id", STRING, struct control_query, id),
    {0},
};
static const struct field logs_fields[] = {
    FIELD("cursor", UINT, struct control_query, cursor, .max = INT64_MAX),
    {0},
};

const struct route route_interrupt = {"DELETE", "/command", handle_interrupt,
                                      sizeof(struct control_query), .query = interrupt_fields};
const struct route route_code_interrupt = {"DELETE", "/code", handle_interrupt,
                                           sizeof(struct control_query), .query = interrupt_fields};
const struct route route_command_status = {"GET", "/command/status/{id}", .handle = handle_status};
const struct route route_command_logs = {"GET", "/command/{id}/logs", handle_logs,
                                         sizeof(struct control_query), .query = logs_fields};
