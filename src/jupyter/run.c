/* One execute_request, on a WebSocket of its own. A run ends, and is freed, only from its timer. */
#include <event2/event.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "execd/base/clock.h"
#include "execd/base/codec.h"
#include "execd/base/journal.h"
#include "execd/base/json_writer.h"
#include "execd/base/random.h"
#include "execd/http/websocket_client.h"
#include "internal.h"

/* For the server to open the socket, which waits for a new kernel, and for the kernel to begin. */
#define PATIENCE_MS 60000
/* The reply and the idle status travel apart, and an interrupt at a bad moment loses the reply. */
#define REPLY_AFTER_IDLE_MS 2000

/* A kernel that the server has been told to kill goes without a word. */
#define LOOK_AFTER_MS 3000

struct code_run {
    struct jupyter *jupyter;
    struct jupyter_wait look;
    struct list node;
    struct code_context *context;           /* until it has finished */
    const struct code_run_handler *handler; /* or NULL */
    void *arg;
    struct websocket_client *client;
    struct websocket *socket; /* from the request on */
    struct event *timer;
    char id[33];
    struct buf request;
    cJSON *reply;
    bool heard, begun, idle, failed, owes_interrupt;
    const char *name; /* of the failure that has ended it */
    struct error why;
};

static void run_free(struct code_run *run)
{
    list_remove(&run->node);
    jupyter_cancel(run->jupyter, &run->look);
    websocket_client_free(run->client);
    event_drop(&run->timer);
    buf_done(&run->request);
    cJSON_Delete(run->reply);
    free(run);
}

void run_finish(struct code_run *run, const char *name, const char *why)
{
    if (!run->context)
        return;
    run->context->run = NULL;
    run->context = NULL;
    run->name = name;
    error_record(&run->why, ERROR_INTERNAL, "%s", name ? why : "");
    timer_after(run->timer, 0);
}

static void lose_kernel(struct code_run *run)
{
    struct code_context *context = run->context;

    run_finish(run, "KernelDied", "Jupyter no longer has the kernel, so the context is gone");
    if (context)
        context_free(context);
}

static void on_looked(struct jupyter_wait *wait)
{
    if (wait->failed && wait->error.code == ERROR_NOT_FOUND)
        lose_kernel(container_of(wait, struct code_run, look));
    wait->failed = false;
}

static void on_timer(int fd, short what, void *arg)
{
    struct code_run *run = arg;
    (void)fd;
    (void)what;

    if (run->context && run->heard && !run->idle) {
        struct call_request request = {"GET", "/api/kernels/", run->context->kernel_id,
                                       .wait = &run->look};
        if (!run->look.pending)
            (void)server_call(run->jupyter, &request, &(struct error){0});
        timer_after(run->timer, LOOK_AFTER_MS);
        return;
    }
    run_finish(run, run->idle ? NULL : "KernelAcknowledgmentTimeout",
               "the kernel has not taken up the code within a minute, and may still run it");
    if (run->socket)
        websocket_close(run->socket, CLOSE_NORMAL, "");
    if (run->handler)
        run->handler->on_end(run->arg, run->name, run->name ? run->why.message : NULL);
    run_free(run);
}

/* The run's own request has the session's id. Any other is silent. */
static void write_request(struct buf *out, const char *session, const char *id, struct bytes code)
{
    json_open(out, NULL, '{');
    json_open(out, "header", '{');
    json_string(out, "msg_id", id);
    json_string(out, "session", session);
    json_time(out, "date", clock_unix_ms());
    buf_add_string(out,
                   ",\"username\":\"execd\",\"msg_type\":\"execute_request\",\"version\":\"5.3\"},"
                   "\"channel\":\"shell\",\"parent_header\":{},\"metadata\":{},\"content\":{"
                   "\"user_expressions\":{}");
    json_bool(out, "silent", id != session);
    json_bool(out, "store_history", id == session);
    json_bool(out, "allow_stdin", false);
    /* There is no queue behind it to stop, and stopping could catch the next run. */
    json_bool(out, "stop_on_error", false);
    json_open(out, "code", '"');
    (void)json_escape(out, code.data, code.len);
    buf_add_string(out, "\"}}");
}

/* The server takes the session's path as relative to its own root, which need not be "/". */
static void enter_cwd(struct code_run *run)
{
    struct code_context *context = run->context;
    scoped_buf struct buf code = {0};
    scoped_buf struct buf request = {0};
    char id[sizeof run->id + 4];

    if (!context->cwd || strcasecmp(context->record.language, "python") != 0)
        return;
    /* Once in each life of the kernel. Python reads a JSON string as one of its own. */
    buf_add_string(&code, "hasattr(__import__('sys'), '_execd_cwd') or "
                          "setattr(__import__('sys'), '_execd_cwd', __import__('os').chdir( ");
    json_string(&code, NULL, context->cwd);
    buf_add_string(&code, "))");
    (void)stpcpy(stpcpy(id, run->id), "-cwd");
    write_request(&request, run->id, id, (struct bytes){code.data, code.len});
    request.failed |= code.failed;
    websocket_send(run->socket, OPCODE_TEXT, &request);
}

static void on_writable(void *arg, struct websocket *socket)
{
    struct code_run *run = arg;

    if (run->socket || !run->context)
        return;
    run->socket = socket;
    enter_cwd(run);
    websocket_send(socket, OPCODE_TEXT, &run->request);
    buf_done(&run->request);
    timer_after(run->timer, PATIENCE_MS);
}

static void pass_on(struct code_run *run, const char *type, const cJSON *content)
{
    run->failed |= strcmp(type, "error") == 0;
    if (run->handler)
        run->handler->on_output(run->arg, type, content);
}

static void take_own(struct code_run *run, const char *type, const cJSON *content)
{
    struct error ignored;

    if (strcmp(type, "execute_reply") == 0) {
        cJSON_Delete(run->reply);
        run->reply = cJSON_Duplicate(content, true);
    } else if (strcmp(type, "status") != 0) {
        run->begun = true;
        pass_on(run, type, content);
    } else if (strcmp(text_at(content, "execution_state"), "idle") == 0) {
        run->idle = true;
        timer_after(run->timer, REPLY_AFTER_IDLE_MS);
    }
    run->heard = true;
    if (!run->idle)
        timer_after(run->timer, LOOK_AFTER_MS);
    if (run->begun && run->owes_interrupt)
        run->owes_interrupt = context_signal(run->context, NULL, &ignored) < 0;
    if (!run->idle || !run->reply)
        return;
    /* Not every kernel sends an error beside such a reply. */
    if (!run->failed && strcmp(text_at(run->reply, "status"), "error") == 0)
        pass_on(run, "error", run->reply);
    run_finish(run,
               strncmp(text_at(run->reply, "status"), "abort", 5) == 0 ? "ExecutionAborted" : NULL,
               "the kernel did not run the code");
}

static void on_message(void *arg, struct websocket *socket, const struct websocket_piece *piece)
{
    struct code_run *run = arg;
    scoped_json cJSON *message = NULL;
    struct error err;
    (void)socket;

    /* Binary ones are for widgets. */
    if (!run->context || !piece->text || !piece->len)
        return;
    if (json_parse(piece->data, piece->len, &message, &err) < 0) {
        error_prefix(&err, "execd: a message from the kernel was dropped");
        if (run->handler)
            run->handler->on_notice(run->arg, err.message);
        return;
    }
    const char *type = text_at(json_member(message, "header"), "msg_type");
    cJSON *content = json_member(message, "content");
    const char *state = strcmp(type, "status") == 0 ? text_at(content, "execution_state") : "";
    /* These answer no request. */
    if (strcmp(state, "restarting") == 0 || strcmp(state, "dead") == 0 ||
        (run->heard && strcmp(state, "starting") == 0))
        run_finish(run, "KernelDied", "the kernel has died, and the context's state with it");
    else if (strcmp(text_at(json_member(message, "parent_header"), "msg_id"), run->id) == 0)
        take_own(run, type, content);
}

static void on_end(void *arg, unsigned code, const struct error *err)
{
    (void)code;
    if (err && err->code == ERROR_NOT_FOUND)
        lose_kernel(arg);
    run_finish(arg, "KernelConnectionLost", err ? err->message : "Jupyter closed the connection");
}

static int dial(struct code_run *run, struct bytes code, struct error *err)
{
    static const struct websocket_client_handler handler = {on_writable, on_message, on_end};
    struct jupyter *jupyter = run->context->jupyter;
    scoped_buf struct buf target = {0};
    scoped_buf struct buf headers = {0};
    unsigned char random[sizeof run->id / 2];
    char rest[64];

    if (random_fill(random, sizeof random, err) < 0)
        return -1;
    hex_encode(run->id, random, sizeof random);
    write_request(&run->request, run->id, run->id, code);
    (void)snprintf(rest, sizeof rest, "/channels?session_id=%s", run->id);
    server_prepare(jupyter, "/api/kernels/", run->context->kernel_id, rest, &target, &headers);
    if (!run->timer || run->request.failed || headers.failed)
        return error_no_memory(err);
    struct websocket_dial where = {&jupyter->address, target.data, &headers,
                                   jupyter->config.max_message_bytes, PATIENCE_MS};
    return websocket_client_start(jupyter->client, &where, &handler, run, &run->client, err);
}

int code_run_start(struct code_context *context, struct bytes code,
                   const struct code_run_handler *handler, void *arg, struct code_run **started,
                   struct error *err)
{
    if (context->run)
        return error_set(err, ERROR_CONFLICT,
                         "the session is busy: a context runs one piece of code at a time");
    struct code_run *run = malloc(sizeof *run);
    if (!run)
        return error_no_memory(err);
    *run = (struct code_run){.jupyter = context->jupyter,
                             .look.on_done = on_looked,
                             .context = context,
                             .handler = handler,
                             .arg = arg,
                             .timer = evtimer_new(context->jupyter->base, on_timer, run)};
    list_init(&run->node);
    list_append(&context->jupyter->runs, &run->node);
    if (dial(run, code, err) < 0) {
        run_free(run);
        return -1;
    }
    *started = context->run = run;
    journal_add("code.run", {"id", .text = context->record.id},
                {"language", .text = context->record.language});
    return 0;
}

void code_run_pause(struct code_run *run, bool paused)
{
    websocket_client_pause(run->client, paused);
}

void code_run_leave(struct code_run *run)
{
    run->handler = NULL;
    code_run_pause(run, false);
}

/* A kernel that has not reached the code yet ignores an interrupt, so it gets another then. */
bool run_defers_interrupt(struct code_run *run)
{
    if (!run->socket)
        run_finish(run, "KeyboardInterrupt", "interrupted before the code was sent");
    run->owes_interrupt = !run->begun;
    return !run->socket;
}

void runs_free(struct jupyter *jupyter)
{
    list_each (node, &jupyter->runs)
        run_free(container_of(node, struct code_run, node));
}
