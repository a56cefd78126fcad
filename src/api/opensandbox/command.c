/* A spec from POST /command, and the dialect's events from a process, a session's run included. */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "events.h"
#include "execd/base/clock.h"
#include "execd/base/json_writer.h"
#include "execd/confine/account.h"
#include "internal.h"
#include "lines.h"

#define INTERRUPT_GRACE_MS 3000
#define USER_TEXT_SIZE 48

const char foreground_tag[] = "foreground";

struct command_body {
    const char *command;
    struct strings argv;
    const char *cwd;
    bool background;
    uint64_t timeout;
    struct strings envs;
    uint64_t uid, gid;
};

static const struct field command_fields[] = {
    FIELD("command", STRING, struct command_body, command),
    FIELD("argv", STRINGS, struct command_body, argv),
    FIELD("cwd", STRING, struct command_body, cwd),
    FIELD("background", BOOL, struct command_body, background),
    FIELD("timeout", UINT, struct command_body, timeout),
    FIELD("envs", ENV, struct command_body, envs),
    FIELD("uid", UINT, struct command_body, uid, .max = MAX_ID, .fallback = FIELD_ABSENT),
    FIELD("gid", UINT, struct command_body, gid, .max = MAX_ID, .fallback = FIELD_ABSENT),
    {0},
};

struct command {
    struct follower follower;
    bool background;
    uint64_t ping_at_ms;
    struct lines lines;
};

int command_exit_code(const struct process_record *record)
{
    if (record->state == PROCESS_FAILED)
        return 255;
    return record->reason == REASON_EXIT ? record->exit_code : -1;
}

const char *command_failure(const struct process_record *record, char text[OUTCOME_TEXT_SIZE])
{
    if (record->state == PROCESS_FAILED)
        return record->failure.error.message;
    if (record->reason == REASON_EXIT) {
        (void)snprintf(text, OUTCOME_TEXT_SIZE, "exit status %d", record->exit_code);
    } else if (record->signal) {
        const char *name = strsignal(record->signal);
        (void)snprintf(text, OUTCOME_TEXT_SIZE, "signal: %c%s", tolower(*name), name + 1);
    } else {
        (void)snprintf(text, OUTCOME_TEXT_SIZE, "interrupted: %s",
                       exit_reason_name(record->reason));
    }
    return text;
}

static void add_ending(struct command *command, struct buf *out)
{
    struct follower *follower = &command->follower;
    const struct process_record *record = follower->record;
    const struct opensandbox_settings *settings = follower->call.mount->settings;
    char text[OUTCOME_TEXT_SIZE], value[16];

    if (record->state_error && record->state_error->code == ERROR_TOO_LARGE) {
        struct error notice = *record->state_error;
        error_prefix(&notice, "execd: the session stays as it was");
        event_text(out, "stderr", notice.message, strlen(notice.message));
    }
    if (record->session && record->reason == REASON_TIMEOUT) {
        event_error(out, "RuntimeError", "timeout: the run was killed",
                    command_failure(record, text), NULL);
    } else if (record->state == PROCESS_FAILED) {
        const char *message = command_failure(record, text);
        event_error(out, command->background ? "RuntimeError" : "CommandExecError", message,
                    message, NULL);
    } else if (command->background || process_succeeded(record)) {
        event_open(out, "execution_complete");
        json_uint(out, "execution_time", process_duration_ms(follower->process));
        if (!command->background && !record->session && !settings->omit_exit_codes)
            json_int(out, "exit_code", 0);
        event_close(out);
    } else {
        int code = command_exit_code(record);
        (void)snprintf(value, sizeof value, "%d", code);
        event_error(out, record->reason == REASON_TIMEOUT ? "CommandTimeout" : "CommandExecError",
                    value, command_failure(record, text), settings->omit_exit_codes ? NULL : &code);
    }
    if (!command->background)
        process_mark_delivered(follower->process);
}

/* A bad cwd and the policy's refusal are errors of the request, and get no stream. */
static bool is_refused(const struct process_record *record)
{
    const struct spawn_failure *failure = &record->failure;

    return record->state == PROCESS_FAILED &&
           ((failure->step == SPAWN_CWD && failure->error.errnum != EACCES &&
             !errno_is_fault(failure->error.errnum)) ||
            failure->error.code == ERROR_FORBIDDEN);
}

static void add_ping_if_due(struct command *command, struct buf *out)
{
    if (command->lines.sending || !follower_due(&command->follower, command->ping_at_ms))
        return;
    event_text(out, "ping", "pong", 4);
    command->ping_at_ms = clock_now_ms() + EVENT_PING_MS;
    (void)follower_due(&command->follower, command->ping_at_ms);
}

static int step(struct follower *follower, struct error *err)
{
    struct command *command = container_of(follower, struct command, follower);
    const struct process_record *record = follower->record;
    struct http_request *request = follower->call.request;
    bool ended = command->background || process_ended(record);
    int more = record->state != PROCESS_STARTING;

    if (is_refused(record) && !http_committed(request)) {
        supervisor_forget(follower->call.api->supervisor, follower->process);
        *err = record->failure.error;
        if (record->failure.step == SPAWN_CWD)
            err->code = ERROR_INVALID_ARGUMENT;
        return -1;
    }
    for (size_t work = 0; more > 0 && follower_may_write(follower, work);) {
        struct buf *out = call_buffer(&follower->call);
        if (!http_committed(request)) {
            call_start_stream(&follower->call, "text/event-stream");
            const char *id = record->session ? record->session : record->id;
            event_text(out, "init", id, strlen(id));
        }
        add_ping_if_due(command, out);
        uint64_t stop = ended ? record->exit_offset : output_log_end(command->lines.log);
        more = command->background
                   ? 0
                   : lines_fill(&command->lines, stop, ended, out, FOLLOWER_BATCH_BYTES);
        follower_advance(follower, command->lines.offset);
        work += out->len;
        if (more < 0) {
            static const char lost[] = "output was lost: out of memory, or the spill file failed";
            if (command->lines.sending)
                buf_add_string(out, "\"}\n\n");
            event_error(out, "RuntimeError", lost, lost, NULL);
        } else if (more == 0 && ended) {
            add_ending(command, out);
        } else {
            if (more == 0)
                add_ping_if_due(command, out);
            http_write(request, out);
            continue;
        }
        /* A stream is chunked even when all of it is ready at once. */
        http_write(request, out);
        http_end(request, NULL);
    }
    return 0;
}

static void done(struct follower *follower)
{
    lines_done(&container_of(follower, struct command, follower)->lines);
}

int command_serve(struct call *call, struct process_spec *spec, bool background, struct error *err)
{
    static const struct follower_kind kind = {sizeof(struct command), .step = step, .done = done};
    const struct opensandbox_settings *settings = call->mount->settings;
    struct command *command = follower_new(call, &kind, err);

    spec->kill_grace_ms = INTERRUPT_GRACE_MS;
    spec->hard_timeout = spec->keep_account_env = spec->absolute_path_only = true;
    spec->keep_failure = true;
    spec->tag = background ? NULL : foreground_tag;
    if (!command || follower_start(&command->follower, spec, !background, err) < 0)
        return -1;
    command->background = background;
    command->follower.kill_on_leave = spec->session != NULL;
    lines_init(&command->lines, process_log(command->follower.process),
               supervisor_scratch(call->api->supervisor),
               settings->line_endings == LINE_ENDINGS_KEEP ? LINES_KEEP
               : spec->session                             ? LINES_STRIP_LF
                                                           : LINES_STRIP);
    follower_step(&command->follower);
    return 0;
}

static int set_user(const struct command_body *body, char text[USER_TEXT_SIZE],
                    struct process_spec *spec, struct error *err)
{
    if (body->uid == FIELD_ABSENT)
        return body->gid == FIELD_ABSENT ? 0 : error_invalid(err, "gid needs uid");
    if (body->gid == FIELD_ABSENT)
        (void)snprintf(text, USER_TEXT_SIZE, "%" PRIu64, body->uid);
    else
        (void)snprintf(text, USER_TEXT_SIZE, "%" PRIu64 ":%" PRIu64, body->uid, body->gid);
    spec->user = text;
    return 0;
}

static int handle_command(struct call *call, const void *args, struct error *err)
{
    const struct command_body *body = args;
    scoped_arena struct arena arena = {0};
    char user[USER_TEXT_SIZE];
    struct process_spec spec = {
        /* An empty value is how a Go client leaves a field out. */
        .argv = body->command && !body->argv.count ? (struct strings){0} : body->argv,
        .command = body->argv.count && body->command && !*body->command ? NULL : body->command,
        .timeout_ms = body->timeout,
    };

    if (set_user(body, user, &spec, err) < 0 ||
        setting_make(&arena, call->api->supervisor, body->envs, body->cwd, &spec.env, &spec.cwd,
                     err) < 0)
        return -1;
    return command_serve(call, &spec, body->background, err);
}

const struct route route_command = {"POST", "/command", handle_command, sizeof(struct command_body),
                                    .body = command_fields};
