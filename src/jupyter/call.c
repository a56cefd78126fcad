/* One call to the server's REST API. The server's struct owns it. */
#include <event2/event.h>
#include <inttypes.h>
#include <string.h>

#include "execd/base/clock.h"
#include "internal.h"

#define RETRY_MS 100
#define REPLY_MS 60000
#define MAX_REPLY_BYTES MIB
/* A server that has just begun to listen may not have written its token yet. */
#define TOKEN_FILE_MS 1000
/* A call outlives its client. Each context may need two at once, as when a reset meets a run. */
#define SPARE_CALLS 64

struct server_call {
    struct list node;
    struct jupyter *jupyter;
    struct call_request request;
    char id[CONTEXT_ID_SIZE];
    struct buf body, reply;
    struct exchange *exchange;
    struct event *timer;
    uint64_t deadline_ms, first_refusal_ms;
    int status;
};

static void call_free(struct server_call *call)
{
    call->jupyter->call_count--;
    list_remove(&call->node);
    exchange_free(call->exchange);
    event_drop(&call->timer);
    buf_done(&call->body);
    buf_done(&call->reply);
    free(call);
}

void wait_settle(struct jupyter_wait *wait, const struct error *err)
{
    if (err && !wait->failed) {
        wait->failed = true;
        wait->error = *err;
    }
    if (!--wait->pending)
        wait->on_done(wait);
}

static void finish(struct server_call *call, const cJSON *reply, const struct error *err)
{
    struct call_request request = call->request;

    call_free(call);
    if (request.on_reply)
        request.on_reply(request.arg, reply, err);
    else if (request.wait)
        wait_settle(request.wait, err);
}

static void give_up(struct server_call *call, const char *cause)
{
    struct error err;

    error_record(&err, ERROR_BAD_GATEWAY,
                 "Jupyter at %.100s is not up, or is still starting: %.300s", call->jupyter->host,
                 cause);
    finish(call, NULL, &err);
}

static void on_head(void *arg, const struct reply_head *head)
{
    ((struct server_call *)arg)->status = head->status;
}

static void on_body(void *arg, const char *data, size_t len)
{
    struct buf *reply = &((struct server_call *)arg)->reply;

    buf_add(reply, data, min_of(len, MAX_REPLY_BYTES - reply->len));
}

static void on_writable(void *arg)
{
    (void)arg;
}

static int read_reply(struct server_call *call, cJSON **reply, struct error *err)
{
    bool parsed = call->reply.len && json_parse(call->reply.data, call->reply.len, reply, err) == 0;

    if (call->status == 401 || call->status == 403)
        return error_set(
            err, ERROR_INTERNAL,
            "Jupyter refuses the token: set --jupyter-token or JUPYTER_TOKEN to its own");
    /* What is to be deleted may be gone. */
    if (call->status == 404 && strcmp(call->request.method, "DELETE") == 0)
        return 0;
    if (call->status >= 300 || (call->reply.len && !parsed))
        return error_set(err, call->status == 404 ? ERROR_NOT_FOUND : ERROR_INTERNAL,
                         "Jupyter answered %s with status %d: %.300s", call->request.path,
                         call->status, parsed ? text_at(*reply, "message") : "no JSON");
    return 0;
}

static bool should_retry(struct server_call *call, const struct error *cause)
{
    uint64_t now = clock_now_ms();

    if (!call->request.awaits_server || now + RETRY_MS >= call->deadline_ms)
        return false;
    if (cause || call->status == 502 || call->status == 503)
        return true;
    if (!call->first_refusal_ms)
        call->first_refusal_ms = now;
    return call->status == 403 && !call->jupyter->config.token &&
           now < call->first_refusal_ms + TOKEN_FILE_MS;
}

static void on_end(void *arg, const struct error *cause)
{
    struct server_call *call = arg;
    scoped_json cJSON *reply = NULL;
    struct error err;

    if (cause)
        err = *cause;
    exchange_free(call->exchange);
    call->exchange = NULL;
    if (should_retry(call, cause))
        timer_after(call->timer, RETRY_MS);
    else if (cause)
        give_up(call, err.message);
    else if (read_reply(call, &reply, &err) < 0)
        finish(call, NULL, &err);
    else
        finish(call, reply, NULL);
}

static int send_request(struct server_call *call, struct error *err)
{
    static const struct exchange_handler handler = {on_head, on_body, on_writable, on_end};
    const struct call_request *asked = &call->request;
    scoped_buf struct buf target = {0};
    scoped_buf struct buf headers = {0};

    server_prepare(call->jupyter, asked->path, call->id, asked->rest, &target, &headers);
    if (headers.failed || call->body.failed)
        return error_no_memory(err);
    header_write(&headers, "Content-Type", "application/json");
    struct exchange_request request = {
        &call->jupyter->address, asked->method, target.data, &headers,
        .body_length = strcmp(asked->method, "GET") == 0 ? BODY_NONE : call->body.len};
    if (exchange_start(call->jupyter->client, &request, &handler, call, &call->exchange, err) < 0)
        return -1;
    exchange_write(call->exchange, call->body.data, call->body.len);
    exchange_finish(call->exchange);
    call->reply.len = 0;
    timer_at(call->timer, call->deadline_ms);
    return 0;
}

static void on_timer(int fd, short what, void *arg)
{
    struct server_call *call = arg;
    struct error err;
    (void)fd;
    (void)what;

    if (call->exchange)
        give_up(call, "it has not answered in time");
    else if (send_request(call, &err) < 0)
        finish(call, NULL, &err);
}

int server_call(struct jupyter *jupyter, const struct call_request *request, struct error *err)
{
    if (jupyter->call_count >= 2 * jupyter->config.max_contexts + SPARE_CALLS)
        return error_set(err, ERROR_BUSY, "Jupyter has yet to answer %" PRIu64 " calls",
                         jupyter->call_count);
    struct server_call *call = malloc(sizeof *call);
    if (!call)
        return error_no_memory(err);
    *call = (struct server_call){
        .jupyter = jupyter,
        .request = *request,
        .timer = evtimer_new(jupyter->base, on_timer, call),
        .deadline_ms = clock_now_ms() + (request->awaits_server ? JUPYTER_START_MS : REPLY_MS)};
    (void)stpcpy(call->id, request->id ? request->id : "");
    if (request->body) {
        buf_add(&call->body, request->body->data, request->body->len);
        call->body.failed |= request->body->failed;
    }
    list_init(&call->node);
    list_append(&jupyter->calls, &call->node);
    jupyter->call_count++;
    if ((call->timer ? send_request(call, err) : error_no_memory(err)) < 0) {
        call_free(call);
        return -1;
    }
    if (request->wait)
        request->wait->pending++;
    return 0;
}

void calls_forget_wait(struct jupyter *jupyter, const struct jupyter_wait *wait)
{
    list_each (node, &jupyter->calls) {
        struct server_call *call = container_of(node, struct server_call, node);
        if (call->request.wait == wait)
            call->request.wait = NULL;
    }
}

void calls_free(struct jupyter *jupyter)
{
    list_each (node, &jupyter->calls)
        call_free(container_of(node, struct server_call, node));
}
