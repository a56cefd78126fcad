/* Replies, and the one place where an error becomes a status. */
#include "execd/api/api.h"
#include "execd/base/json_writer.h"
#include "execd/base/log.h"

#define KEEP_BUFFER_BYTES MIB

static const struct {
    int status;
    const char *name;
} errors[] = {
    [ERROR_INTERNAL] = {500, "INTERNAL"},
    [ERROR_INVALID_ARGUMENT] = {400, "INVALID_ARGUMENT"},
    [ERROR_UNAUTHORIZED] = {401, "UNAUTHORIZED"},
    [ERROR_FORBIDDEN] = {403, "FORBIDDEN"},
    [ERROR_NOT_FOUND] = {404, "NOT_FOUND"},
    [ERROR_METHOD_NOT_ALLOWED] = {405, "METHOD_NOT_ALLOWED"},
    [ERROR_TIMEOUT] = {408, "TIMEOUT"},
    [ERROR_CONFLICT] = {409, "CONFLICT"},
    [ERROR_PRECONDITION_FAILED] = {412, "PRECONDITION_FAILED"},
    [ERROR_TOO_LARGE] = {413, "TOO_LARGE"},
    [ERROR_RANGE_NOT_SATISFIABLE] = {416, "RANGE_NOT_SATISFIABLE"},
    [ERROR_SPAWN_FAILED] = {422, "SPAWN_FAILED"},
    [ERROR_BUSY] = {429, "BUSY"},
    [ERROR_UNSUPPORTED] = {501, "UNSUPPORTED"},
    [ERROR_BAD_GATEWAY] = {502, "BAD_GATEWAY"},
    [ERROR_UNAVAILABLE] = {503, "SERVICE_UNAVAILABLE"},
    [ERROR_NO_SPACE] = {507, "NO_SPACE"},
};

int error_status(enum error_code code)
{
    return errors[code].status;
}

const char *error_name(enum error_code code)
{
    return errors[code].name;
}

struct call call_keep(const struct call *call)
{
    return (struct call){call->api, call->request, call->mount, .route = call->route,
                         .context = call->context};
}

void call_memory_done(struct call_memory *memory)
{
    json_done(&memory->json);
    arena_done(&memory->arena);
}

struct buf *call_buffer(const struct call *call)
{
    buf_reset(&call->api->buffer, KEEP_BUFFER_BYTES);
    return &call->api->buffer;
}

void call_reply_json(struct call *call, int status, struct buf *json)
{
    buf_add_char(json, '\n');
    http_start(call->request, status, "application/json");
    http_end(call->request, json);
    buf_reset(json, KEEP_BUFFER_BYTES);
}

void call_reply_empty(struct call *call, int status)
{
    http_start(call->request, status, NULL);
    http_end(call->request, NULL);
}

void call_start_stream(struct call *call, const char *content_type)
{
    http_start(call->request, 200, content_type);
    http_add_header(call->request, "Cache-Control", "no-cache");
    http_add_header(call->request, "X-Accel-Buffering", "no");
}

void error_open(struct buf *out, const char *code, const char *message)
{
    json_open(out, NULL, '{');
    json_string(out, "code", code);
    json_string(out, "message", message);
}

struct buf *call_open_error(struct call *call, const char *code, const char *message)
{
    struct buf *out = call_buffer(call);

    error_open(out, code, message);
    return out;
}

void call_fail(struct call *call, const struct error *err)
{
    /* Paths and messages quote the request, which may hold secrets: log only words of our own. */
    if (err->code != ERROR_SPAWN_FAILED)
        log_event("request.failed", "code=%s method=%s route=%s", error_name(err->code),
                  *http_method(call->request) ? http_method(call->request) : "-",
                  call->route ? call->route->pattern : "-");
    if (http_committed(call->request)) {
        http_abort(call->request);
        return;
    }
    if (err->code == ERROR_UNAUTHORIZED)
        http_add_header(call->request, "WWW-Authenticate", "Bearer");
    call->mount->dialect->reply_error(call, err);
}
