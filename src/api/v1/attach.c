/* A process's input and output over a WebSocket, and the size of its terminal. */
#include "execd/api/attachment.h"
#include "execd/base/json_writer.h"
#include "internal.h"

struct attach_query {
    uint64_t offset;
    bool control, read_only;
};

struct attach {
    struct attachment attachment;
    struct attach_query query;
};

enum control_type {
    CONTROL_RESIZE,
    CONTROL_SIGNAL,
    CONTROL_EOF,
};

struct control_message {
    uint64_t type;
    struct terminal_size size;
    const char *signal;
};

static const char *const control_types[] = {"resize", "signal", "eof", NULL};

static const struct field control_fields[] = {
    FIELD("type", CHOICE, struct control_message, type, .choices = control_types, .required = true),
    TERMINAL_SIDE("rows", struct control_message, size.rows),
    TERMINAL_SIDE("cols", struct control_message, size.cols),
    FIELD("signal", STRING, struct control_message, signal),
    {0},
};

static const struct attach_query *query_of(struct attachment *attachment)
{
    return &container_of(attachment, struct attach, attachment)->query;
}

/* Without `control` there is no way to say it, and a stray key must not end the view. */
static void refuse(struct attachment *attachment, const struct error *err)
{
    if (!query_of(attachment)->control)
        return;
    struct buf *out = attachment_open_message(attachment, "error");
    json_string(out, "code", error_name(err->code));
    json_string(out, "message", err->message);
    attachment_send_message(attachment, out);
}

static int obey(struct attachment *attachment, const struct websocket_piece *piece,
                struct error *err)
{
    __attribute__((cleanup(call_memory_done))) struct call_memory memory = {0};
    struct process *process = attachment->follower.process;
    struct control_message message = {0};
    uint64_t ticket;

    if (attachment_decode(attachment, piece, control_fields, &message, &memory, err) < 0)
        return -1;
    if (message.type == CONTROL_EOF) {
        process_close_input(process);
        return 0;
    }
    if (message.type == CONTROL_RESIZE)
        return message.size.rows && message.size.cols
                   ? process_resize(process, message.size, err)
                   : error_invalid(err, "resize needs rows and cols");
    int signal = signal_named(message.signal ? message.signal : "", err);
    return signal < 0 ? -1 : process_signal(process, signal, &ticket, err);
}

static void take(struct attachment *attachment, const struct websocket_piece *piece)
{
    struct error err;

    if (query_of(attachment)->read_only) {
        error_record(&err, ERROR_FORBIDDEN, "this attachment is read_only");
        if (piece->first)
            refuse(attachment, &err);
    } else if (!piece->text || !query_of(attachment)->control) {
        attachment_type(attachment, piece->data, piece->len);
    } else if (obey(attachment, piece, &err) < 0) {
        refuse(attachment, &err);
    }
}

static bool greet(struct attachment *attachment)
{
    if (query_of(attachment)->control) {
        struct buf *out = attachment_open_message(attachment, "attached");
        json_uint(out, "offset", query_of(attachment)->offset);
        attachment_send_message(attachment, out);
    }
    return true;
}

static void on_gap(struct attachment *attachment, const struct log_piece *gap)
{
    if (!query_of(attachment)->control)
        return;
    struct buf *out = attachment_open_message(attachment, "gap");
    json_uint(out, "offset", gap->offset);
    json_uint(out, "next", gap->next);
    attachment_send_message(attachment, out);
}

static void part(struct attachment *attachment)
{
    struct follower *follower = &attachment->follower;
    struct error err;

    if (follower_started(follower, &err) < 0) {
        refuse(attachment, &err);
        websocket_close(&attachment->socket, CLOSE_INTERNAL_ERROR, err.message);
        return;
    }
    if (query_of(attachment)->control) {
        struct buf *out = attachment_open_message(attachment, "exit");
        record_write(out, follower->process);
        attachment_send_message(attachment, out);
        process_mark_delivered(follower->process);
    }
    websocket_close(&attachment->socket, CLOSE_NORMAL, "");
}

static int handle_attach(struct call *call, const void *args, struct error *err)
{
    static const struct attachment_kind kind = {.follower = ATTACHMENT_FOLLOWER(struct attach),
                                                .protocol = NATIVE_PROTOCOL,
                                                .take = take,
                                                .on_input_refused = refuse,
                                                .greet = greet,
                                                .on_gap = on_gap,
                                                .part = part};
    const struct attach_query *query = args;
    struct process *process;

    if (record_find(call, &process, err) < 0 || websocket_check_request(call->request, err) < 0 ||
        follower_check_offset(process, query->offset, err) < 0)
        return -1;
    struct attach *attach = attachment_new(call, &kind, err);
    if (!attach)
        return -1;
    attach->query = *query;
    attach->attachment.socket.collects_text = query->control;
    return attachment_begin(&attach->attachment, process, query->offset, err);
}

static int handle_resize(struct call *call, const void *args, struct error *err)
{
    struct process *process;

    if (record_find(call, &process, err) < 0 ||
        process_resize(process, *(const struct terminal_size *)args, err) < 0)
        return -1;
    call_reply_empty(call, 204);
    return 0;
}

static const struct field attach_fields[] = {
    FIELD("offset", UINT, struct attach_query, offset),
    FIELD("control", BOOL, struct attach_query, control),
    FIELD("read_only", BOOL, struct attach_query, read_only),
    {0},
};
static const struct field resize_fields[] = {
    TERMINAL_SIDE("rows", struct terminal_size, rows, .required = true),
    TERMINAL_SIDE("cols", struct terminal_size, cols, .required = true),
    {0},
};

const struct route route_attach = {"GET",
                                   "/v1/processes/{id}/attach",
                                   handle_attach,
                                   sizeof(struct attach_query),
                                   .query = attach_fields,
                                   .token_protocol = NATIVE_TOKEN_PROTOCOL};
const struct route route_resize = {"POST", "/v1/processes/{id}/resize", handle_resize,
                                   sizeof(struct terminal_size), .body = resize_fields};
