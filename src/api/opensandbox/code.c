/* POST /code: a shell command, or a kernel's messages as the dialect's events. */
#include "code.h"

#include <string.h>

#include "events.h"
#include "execd/base/clock.h"
#include "execd/base/json_writer.h"

struct code_body {
    struct bytes code;
    struct context_name {
        const char *id, *language;
    } context;
};

struct execution {
    struct code_call base;
    struct buf code; /* until it is sent */
    struct code_run *run;
    uint64_t began_ms, ping_at_ms;
};

/* Go's SDK takes only strings, so any other value is sent as its JSON. */
static void write_as_string(struct buf *out, const char *key, const cJSON *value)
{
    const char *string = cJSON_GetStringValue(value);
    scoped_mem char *text = string ? strdup(string) : value ? cJSON_PrintUnformatted(value) : NULL;

    json_open(out, key, '"');
    if (text)
        (void)json_escape(out, text, json_restore_nuls(text));
    json_close(out, '"');
    out->failed |= value && !text;
}

static void write_result(struct buf *out, const cJSON *content)
{
    const cJSON *data = json_member(content, "data"),
                *count = json_member(content, "execution_count");
    cJSON *item;

    if (cJSON_IsNumber(count)) {
        event_open(out, "execution_count");
        json_int(out, "execution_count", count->valueint);
        event_close(out);
    }
    event_open(out, "result");
    json_open(out, "results", '{');
    if (json_member(data, "text/plain"))
        write_as_string(out, "text", json_member(data, "text/plain"));
    cJSON_ArrayForEach (item, data) {
        if (item->string && strcmp(item->string, "text") != 0) {
            json_key(out, item->string);
            write_as_string(out, NULL, item);
        }
    }
    json_close(out, '}');
    event_close(out);
}

static void write_error(struct buf *out, const cJSON *content)
{
    cJSON *line;

    event_open(out, "error");
    json_open(out, "error", '{');
    write_as_string(out, "ename", json_member(content, "ename"));
    write_as_string(out, "evalue", json_member(content, "evalue"));
    json_open(out, "traceback", '[');
    cJSON_ArrayForEach (line, json_member(content, "traceback"))
        write_as_string(out, NULL, line);
    buf_add_string(out, "]}");
    event_close(out);
}

static void write_stream(struct buf *out, const cJSON *content)
{
    const char *name = json_member_text(content, "name");
    cJSON *text = json_member(content, "text");

    if (!cJSON_IsString(text) || !*text->valuestring)
        return;
    event_open(out, name && strcmp(name, "stderr") == 0 ? "stderr" : "stdout");
    write_as_string(out, "text", text);
    event_close(out);
}

static void send_events(struct execution *execution, const struct buf *out)
{
    struct http_request *request = execution->base.follower.call.request;

    http_write(request, out);
    if (execution->run)
        code_run_pause(execution->run, !http_writable(request));
}

static void on_output(void *arg, const char *type, const cJSON *content)
{
    struct execution *execution = arg;
    struct buf *out = call_buffer(&execution->base.follower.call);

    if (strcmp(type, "stream") == 0)
        write_stream(out, content);
    else if (strcmp(type, "error") == 0)
        write_error(out, content);
    else if (strcmp(type, "execute_result") == 0 || strcmp(type, "display_data") == 0 ||
             strcmp(type, "update_display_data") == 0)
        write_result(out, content);
    send_events(execution, out);
}

static void on_notice(void *arg, const char *text)
{
    struct execution *execution = arg;
    struct buf *out = call_buffer(&execution->base.follower.call);

    event_text(out, "stderr", text, strlen(text));
    send_events(execution, out);
}

static void end(struct execution *execution, const char *name, const char *why)
{
    struct call *call = &execution->base.follower.call;
    struct buf *out = call_buffer(call);

    if (name) {
        event_error(out, name, why, why, NULL);
    } else {
        event_open(out, "execution_complete");
        json_uint(out, "execution_time", clock_now_ms() - execution->began_ms);
        event_close(out);
    }
    http_end(call->request, out);
}

static void on_end(void *arg, const char *name, const char *why)
{
    struct execution *execution = arg;

    execution->run = NULL;
    end(execution, name, why);
}

static int begin(struct execution *execution, struct error *err)
{
    static const struct code_run_handler handler = {on_output, on_notice, on_end};
    const struct jupyter_wait *wait = &execution->base.wait;
    struct call *call = &execution->base.follower.call;
    struct code_context *context = context_find(call->api->jupyter, wait->context.id);
    struct buf *out = call_buffer(call);

    if (wait->failed && wait->error.code != ERROR_BAD_GATEWAY) {
        *err = wait->error;
        return -1;
    }
    if (!wait->failed && !context)
        return error_set(err, ERROR_NOT_FOUND, "no code context %s", wait->context.id);
    call_start_stream(call, "text/event-stream");
    event_text(out, "init", wait->context.id, strlen(wait->context.id));
    http_write(call->request, out);
    execution->began_ms = clock_now_ms();
    if (wait->failed)
        end(execution, "JupyterUnavailable", wait->error.message);
    else if (code_run_start(context, (struct bytes){execution->code.data, execution->code.len},
                            &handler, execution, &execution->run, err) < 0)
        end(execution, "RuntimeError", err->message);
    buf_done(&execution->code);
    (void)http_charge(call->request, 0, err);
    return 0;
}

static int step(struct follower *follower, struct error *err)
{
    struct execution *execution = container_of(follower, struct execution, base.follower);
    struct http_request *request = follower->call.request;

    if (http_draining(request) && !http_committed(request))
        return error_set(err, ERROR_BUSY, "the daemon is shutting down");
    if (execution->base.wait.pending)
        return 0;
    if (!http_committed(request) && begin(execution, err) < 0)
        return -1;
    if (http_draining(request))
        end(execution, "KernelConnectionLost", "the daemon is shutting down");
    struct buf *out = call_buffer(&follower->call);
    while (http_writable(request) && follower_due(follower, execution->ping_at_ms)) {
        event_text(out, "ping", "pong", 4);
        execution->ping_at_ms = clock_now_ms() + EVENT_PING_MS;
    }
    send_events(execution, out);
    return 0;
}

static void done(struct follower *follower)
{
    struct execution *execution = container_of(follower, struct execution, base.follower);

    code_call_done(follower);
    if (execution->run)
        code_run_leave(execution->run);
    buf_done(&execution->code);
}

static int run_as_command(struct call *call, struct bytes code, struct error *err)
{
    scoped_arena struct arena arena = {0};
    struct process_spec spec = {.command = arena_copy(&arena, code.data, code.len)};

    if (!spec.command)
        return error_no_memory(err);
    if (strlen(spec.command) != code.len)
        return error_invalid(err, "a shell cannot run code that has a NUL in it");
    if (setting_make(&arena, call->api->supervisor, (struct strings){0}, NULL, &spec.env, NULL,
                     err) < 0)
        return -1;
    return command_serve(call, &spec, false, err);
}

static int handle_code(struct call *call, const void *args, struct error *err)
{
    static const struct follower_kind kind = {sizeof(struct execution), step, .done = done};
    const struct code_body *body = args;
    const char *language = body->context.language, *id = body->context.id;
    bool named = id && *id;

    if (!body->code.len)
        return error_invalid(err, "code is empty");
    if (!language || !*language || strcmp(language, "command") == 0 ||
        (!call->api->jupyter && !named && strcmp(language, "bash") == 0))
        return run_as_command(call, body->code, err);
    if (code_check_language(call, language, err) < 0)
        return -1;
    const struct code_context *context = named ? context_find(call->api->jupyter, id) : NULL;
    if (named && !context)
        return error_set(err, ERROR_NOT_FOUND, "no code context %.100s", id);
    struct execution *execution = code_call_new(call, &kind, err);
    if (!execution)
        return -1;
    buf_add(&execution->code, body->code.data, body->code.len);
    if (execution->code.failed)
        return error_no_memory(err);
    if (http_charge(call->request, body->code.len, err) < 0)
        return -1;
    if (context)
        execution->base.wait.context = *context_record(context);
    else if (context_open(call->api->jupyter, language, NULL, true, &execution->base.wait, err) < 0)
        return -1;
    follower_step(&execution->base.follower);
    return 0;
}

static const struct field context_fields[] = {
    FIELD("id", STRING, struct context_name, id),
    FIELD("language", STRING, struct context_name, language),
    {0},
};
static const struct field code_fields[] = {
    FIELD("code", BYTES, struct code_body, code, .required = true),
    FIELD_OBJECT("context", struct context_name, struct code_body, context,
                 .fields = context_fields),
    {0},
};

const struct route route_code = {"POST", "/code", handle_code, sizeof(struct code_body),
                                 .body = code_fields};
