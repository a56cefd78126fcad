/* The incoming half of an exchange: its head, its handler, and a body collected in memory. */
#include <inttypes.h>

#include "conn.h"

#define KEEP_BYTES (2 * KIB)

const char *http_method(const struct http_request *request)
{
    return request->method ? request->method : "";
}

const char *http_path(const struct http_request *request)
{
    return request->path ? request->path : "";
}

const char *http_query(const struct http_request *request)
{
    return request->query ? request->query : "";
}

bool http_has_query(const struct http_request *request)
{
    return request->query != NULL;
}

struct headers http_headers(const struct http_request *request)
{
    if (!request->path)
        return (struct headers){0};
    return (struct headers){request->head.data + request->headers_start,
                            request->head.data + request->head.len};
}

const char *http_header(const struct http_request *request, const char *name)
{
    return headers_find(http_headers(request), name);
}

bool http_may_upgrade(const struct http_request *request)
{
    return !request->old_version && !request->chunked && !request->content_length &&
           headers_list(http_headers(request), "Connection", "Upgrade");
}

bool http_draining(const struct http_request *request)
{
    return conn_of(request)->server->draining;
}

const char *http_host(const struct http_request *request)
{
    return request->host;
}

const char *http_peer(const struct http_request *request)
{
    return *conn_of(request)->peer ? conn_of(request)->peer : NULL;
}

void http_skip_path(struct http_request *request, size_t len)
{
    request->path = request->path[len] ? request->path + len : "/";
}

bool http_has_body(const struct http_request *request, uint64_t *length)
{
    *length = request->chunked ? HTTP_CHUNKED : request->content_length;
    return *length || http_header(request, "Content-Length");
}

bool http_from_loopback(const struct http_request *request)
{
    return conn_of(request)->loopback;
}

void http_attach(struct http_request *request, const struct http_handler *handler, void *arg)
{
    request->handler = handler;
    request->handler_arg = arg;
    if (handler->on_body && !request->body_paused)
        reply_continue(conn_of(request));
}

bool http_asks_before_sending(const struct http_request *request, uint64_t bytes)
{
    return request->expects_continue && (request->chunked || request->content_length > bytes);
}

void http_pause_body(struct http_request *request)
{
    request->body_paused = true;
}

void http_resume_body(struct http_request *request)
{
    if (request->body_paused) {
        request->body_paused = false;
        reply_continue(conn_of(request));
        conn_wake(conn_of(request));
    }
}

static void set_charge(struct http_request *request, size_t bytes)
{
    struct http_server *server = conn_of(request)->server;

    server->request_bytes = server->request_bytes - request->charged_bytes + bytes;
    request->charged_bytes = bytes;
}

int request_charge(struct http_request *request, struct error *err)
{
    const struct http_server *server = conn_of(request)->server;
    size_t held = request->head.len + request->collected.len + request->handler_bytes;

    set_charge(request, held > FREE_REQUEST_BYTES ? held - FREE_REQUEST_BYTES : 0);
    /* No retry helps a request that is over the budget all by itself. */
    bool alone = request->charged_bytes > server->limits.max_buffered_bytes;
    if (request->charged_bytes && server->request_bytes > server->limits.max_buffered_bytes)
        return error_set(err, alone ? ERROR_TOO_LARGE : ERROR_BUSY,
                         "requests in flight hold more than %" PRIu64
                         " bytes (--max-buffered-bytes)",
                         server->limits.max_buffered_bytes);
    return 0;
}

int http_charge(struct http_request *request, size_t bytes, struct error *err)
{
    request->handler_bytes = bytes;
    return request_charge(request, err);
}

static int check_body_size(const struct http_request *request, uint64_t size, struct error *err)
{
    uint64_t limit = conn_of(request)->server->limits.max_body_bytes;

    if (size > limit)
        return error_set(err, ERROR_TOO_LARGE,
                         "the request body is larger than %" PRIu64 " bytes (--max-body-bytes)",
                         limit);
    return 0;
}

void http_collect_body(struct http_request *request, http_body_fn *done, void *arg)
{
    struct error err;

    if (check_body_size(request, request->content_length, &err) < 0) {
        conn_refuse(conn_of(request), &err);
        return;
    }
    request->on_collected = done;
    request->collected_arg = arg;
    reply_continue(conn_of(request));
}

int request_collect(struct http_request *request, const char *data, size_t len, struct error *err)
{
    if (check_body_size(request, request->collected.len + len, err) < 0)
        return -1;
    buf_add(&request->collected, data, len);
    return request->collected.failed ? error_no_memory(err) : request_charge(request, err);
}

static void drop_collected(struct http_request *request)
{
    struct error ignored;

    request->on_collected = NULL;
    buf_done(&request->collected);
    (void)request_charge(request, &ignored);
}

void request_deliver_collected(struct http_request *request)
{
    char empty[1] = "";
    struct buf *body = &request->collected;

    request->on_collected(request->collected_arg, request, body->len ? body->data : empty,
                          body->len);
    drop_collected(request);
}

void request_release(struct http_request *request)
{
    const struct http_handler *handler = request->handler;

    if (request->on_collected)
        drop_collected(request);
    request->handler = NULL;
    request->body_paused = request->wants_writable = false;
    if (handler)
        handler->on_release(request->handler_arg,
                            request->reply == REPLY_ENDED && !request->aborted);
}

void request_reset(struct http_request *request)
{
    set_charge(request, 0);
    buf_done(&request->collected);
    buf_reset(&request->head, KEEP_BYTES);
    buf_reset(&request->reply_headers, KEEP_BYTES);
    *request =
        (struct http_request){.head = request->head, .reply_headers = request->reply_headers};
}
