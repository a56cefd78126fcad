#include "execd/base/codec.h"
#include "execd/base/json_writer.h"
#include "execd/base/random.h"
#include "internal.h"

void opensandbox_reply_error(struct call *call, int status, const char *code, const char *message)
{
    struct buf *out = call_open_error(call, code, message);

    if (status == 401)
        json_string(out, "error", message);
    json_close(out, '}');
    call_reply_json(call, status, out);
}

int opensandbox_reply_no_context(struct call *call, const struct error *err)
{
    opensandbox_reply_error(call, 404, "CONTEXT_NOT_FOUND", err->message);
    return 0;
}

void opensandbox_reply_id(struct call *call, int status, const char *session_id)
{
    struct buf *out = call_buffer(call);

    json_open(out, NULL, '{');
    json_string(out, "session_id", session_id);
    json_close(out, '}');
    call_reply_json(call, status, out);
}

int uuid_make(char text[UUID_SIZE], struct error *err)
{
    static const size_t groups[] = {4, 2, 2, 2, 6};
    unsigned char bytes[16], *from = bytes;

    if (random_id(bytes, sizeof bytes, err) < 0)
        return -1;
    /* Version 4, of the usual variant. */
    bytes[6] = (bytes[6] & 0x0F) | 0x40;
    bytes[8] = (bytes[8] & 0x3F) | 0x80;
    for (size_t i = 0; i < COUNT_OF(groups); from += groups[i++]) {
        if (i)
            *text++ = '-';
        hex_encode(text, from, groups[i]);
        text += 2 * groups[i];
    }
    return 0;
}

static void reply_error(struct call *call, const struct error *err)
{
    switch (err->code) {
    case ERROR_INVALID_ARGUMENT:
        opensandbox_reply_error(call, 400, "INVALID_REQUEST_BODY", err->message);
        break;
    /* Access and limits answer alike in every dialect. */
    case ERROR_UNAUTHORIZED:
    case ERROR_FORBIDDEN:
    case ERROR_TIMEOUT:
    case ERROR_PRECONDITION_FAILED:
    case ERROR_TOO_LARGE:
    case ERROR_BUSY:
    case ERROR_UNAVAILABLE:
        opensandbox_reply_error(call, error_status(err->code), error_name(err->code), err->message);
        break;
    default:
        opensandbox_reply_error(call, 500, "RUNTIME_ERROR", err->message);
    }
}

static void reset(const void *settings)
{
    ptys_clear(((const struct opensandbox_settings *)settings)->ptys);
}

static const struct route *const routes[] = {
    &route_command,
    &route_interrupt,
    &route_command_status,
    &route_command_logs,
    &route_session_create,
    &route_session_run,
    &route_session_delete,
    &route_pty_create,
    &route_pty_get,
    &route_pty_delete,
    &route_pty_socket,
    &route_code,
    &route_code_interrupt,
    &route_context_create,
    &route_context_list,
    &route_context_delete_all,
    &route_context_get,
    &route_context_delete,
    &route_metrics,
    &route_metrics_watch,
    &route_isolated_capabilities,
    &route_isolated,
    &route_ready,
    &route_init,
    NULL,
};

const struct dialect opensandbox_dialect = {
    .routes = routes, .lenient = true, .reply_error = reply_error, .reset = reset};
