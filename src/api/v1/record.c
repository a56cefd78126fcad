/* A process as the native API shows it. */
#include "execd/base/json_writer.h"
#include "execd/base/signals.h"
#include "internal.h"

const char *const state_names[] = {"queued", "running", "paused", "exited", NULL};

enum shown_state record_state(const struct process_record *record)
{
    if (process_waiting(record))
        return STATE_QUEUED;
    if (record->state != PROCESS_RUNNING)
        return STATE_EXITED;
    return record->paused ? STATE_PAUSED : STATE_RUNNING;
}

static void write_optional(struct buf *out, const char *key, bool known, int value)
{
    if (known)
        json_int(out, key, value);
    else
        json_null(out, key);
}

void record_write(struct buf *out, const struct process *process)
{
    const struct process_record *record = process_record(process);
    bool exited = record->state == PROCESS_EXITED;
    char name[SIGNAL_NAME_SIZE];

    json_string(out, "id", record->id);
    write_optional(out, "pid", record->pid > 0, record->pid);
    if (record->command) {
        json_string(out, "command", record->command);
    } else {
        json_open(out, "argv", '[');
        for (size_t i = 0; i < record->argv.count; i++)
            json_string(out, NULL, record->argv.items[i]);
        json_close(out, ']');
    }
    json_string(out, "cwd", record->cwd);
    if (record->session)
        json_string(out, "session", record->session);
    if (record->pty.rows) {
        json_open(out, "pty", '{');
        json_uint(out, "rows", record->pty.rows);
        json_uint(out, "cols", record->pty.cols);
        json_close(out, '}');
    }
    json_string(out, "state", state_names[record_state(record)]);
    json_time(out, "started_at", record->started_unix_ms);
    json_uint(out, "duration_ms", process_duration_ms(process));
    write_optional(out, "exit_code", exited && record->exit_code >= 0, record->exit_code);
    json_string(out, "signal", exited && record->signal ? signal_name(record->signal, name) : NULL);
    json_string(out, "reason", exit_reason_name(record->reason));
    if (record->exceeded)
        json_string(out, "exceeded", record->exceeded);
    json_bool(out, "success", process_succeeded(record));
    if (record->state_saved || record->state_error)
        json_bool(out, "state_saved", record->state_saved);
    if (record->state_error)
        json_string(out, "state_error", record->state_error->message);
    json_bool(out, "tree_alive", record->tree_alive);
    json_uint(out, "stdin_bytes", record->stdin_bytes);
    json_uint(out, "output_bytes", output_log_end(process_log(process)));
    json_open(out, "usage", '{');
    json_uint(out, "cpu_ms", record->usage.cpu_ms);
    json_uint(out, "peak_memory_bytes", record->usage.peak_memory_bytes);
    json_close(out, '}');
    json_open(out, "enforced", '{');
    for (int i = 0; i < RESTRICTION_COUNT; i++) {
        if (record->enforced.by[i])
            json_string(out, restriction_name(i), hold_name(record->enforced.by[i]));
    }
    json_close(out, '}');
}

void record_reply(struct follower *follower, int status)
{
    struct buf *out = call_buffer(&follower->call);

    json_open(out, NULL, '{');
    record_write(out, follower->process);
    if (follower->joined)
        json_bool(out, "joined", true);
    json_close(out, '}');
    call_reply_json(&follower->call, status, out);
}

int record_find(const struct call *call, struct process **process, struct error *err)
{
    return follower_find(call, call->params[0], process, err);
}

void *record_follow(struct call *call, const struct follower_kind *kind, struct error *err)
{
    struct process *process;

    if (record_find(call, &process, err) < 0)
        return NULL;
    struct follower *follower = follower_new(call, kind, err);
    if (follower)
        follower_watch(follower, process);
    return follower;
}
