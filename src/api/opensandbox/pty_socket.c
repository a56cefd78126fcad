/* The WebSocket of the dialect's terminal: one holder, and any number of viewers. */
#include <string.h>

#include "execd/api/attachment.h"
#include "execd/base/json_writer.h"
#include "execd/base/signals.h"
#include "pty.h"

#define CLOSE_TAKEN_OVER 4001
#define MAX_VIEWER_INPUTS 5

/* The first byte of a binary message. */
enum channel {
    CHANNEL_STDIN,
    CHANNEL_STDOUT,
    CHANNEL_STDERR,
    CHANNEL_REPLAY,
};

struct socket_query {
    const char *pty, *takeover, *mode;
    uint64_t since;
};

struct pty_socket {
    struct attachment attachment;
    struct pty *held; /* NULL for a viewer, and once it has been taken over or deleted */
    char id[UUID_SIZE];
    uint64_t base;
    bool viewer;
    unsigned refused_inputs;
    bool typing; /* the binary message that is arriving is stdin */
};

struct socket_message {
    const char *type, *signal;
    struct bytes data;
    struct terminal_size size;
};

static const struct field message_fields[] = {
    FIELD("type", STRING, struct socket_message, type, .required = true),
    FIELD("data", BYTES, struct socket_message, data),
    FIELD("signal", STRING, struct socket_message, signal),
    FIELD("rows", UINT, struct socket_message, size.rows, .max = UINT16_MAX),
    FIELD("cols", UINT, struct socket_message, size.cols, .max = UINT16_MAX),
    {0},
};

static struct pty_socket *socket_of(struct attachment *attachment)
{
    return container_of(attachment, struct pty_socket, attachment);
}

static void send_error(struct attachment *attachment, const char *code, const char *message)
{
    struct buf *out = attachment_open_message(attachment, "error");

    json_string(out, "code", code);
    json_string(out, "error", message);
    attachment_send_message(attachment, out);
}

static void fail(struct attachment *attachment, const char *code, const char *message)
{
    send_error(attachment, code, message);
    websocket_close(&attachment->socket, CLOSE_INTERNAL_ERROR, code);
}

/* An exit is on its way, with the last output before it. */
static void on_input_refused(struct attachment *attachment, const struct error *err)
{
    if (!process_ended(attachment->follower.record))
        fail(attachment, "STDIN_WRITE_FAILED", err->message);
}

static void refuse_viewer(struct pty_socket *socket)
{
    send_error(&socket->attachment, "READ_ONLY", "a viewer only watches");
    if (++socket->refused_inputs == MAX_VIEWER_INPUTS)
        websocket_close(&socket->attachment.socket, CLOSE_POLICY, "READ_ONLY");
}

/* The dialect has no answer for a resize or a signal that comes to nothing. */
static int obey(struct pty_socket *socket, const struct websocket_piece *piece, struct error *err)
{
    __attribute__((cleanup(call_memory_done))) struct call_memory memory = {0};
    struct attachment *attachment = &socket->attachment;
    struct socket_message message = {0};
    uint64_t ticket;

    if (attachment_decode(attachment, piece, message_fields, &message, &memory, err) < 0)
        return -1;
    bool types = strcmp(message.type, "stdin") == 0, resizes = strcmp(message.type, "resize") == 0;
    if (strcmp(message.type, "ping") == 0) {
        attachment_send_message(attachment, attachment_open_message(attachment, "pong"));
    } else if (!types && !resizes && strcmp(message.type, "signal") != 0) {
        return error_invalid(err, "unknown type \"%.40s\"", message.type);
    } else if (socket->viewer) {
        refuse_viewer(socket);
    } else if (types && message.data.len) {
        /* It is shorter than the JSON that it came in, and must outlast the parsed one. */
        memcpy(piece->data, message.data.data, message.data.len);
        attachment_type(attachment, piece->data, message.data.len);
    } else if (resizes && message.size.rows && message.size.cols) {
        (void)process_resize(attachment->follower.process, message.size, err);
    } else if (!types && !resizes) {
        int signal = message.signal ? signal_parse(message.signal) : 0;
        if (!signal)
            return error_invalid(err, "unknown signal; use a name such as SIGINT");
        (void)process_signal(attachment->follower.process, signal, &ticket, err);
    }
    return 0;
}

static void take(struct attachment *attachment, const struct websocket_piece *piece)
{
    struct pty_socket *socket = socket_of(attachment);
    struct error err;

    if (piece->text) {
        if (obey(socket, piece, &err) < 0)
            send_error(attachment, "INVALID_FRAME", err.message);
        return;
    }
    if (!piece->len)
        return;
    if (piece->first) {
        socket->typing = !socket->viewer && piece->data[0] == CHANNEL_STDIN;
        if (piece->data[0] != CHANNEL_STDIN)
            send_error(attachment, "INVALID_FRAME", "a binary message must start with 00");
        else if (socket->viewer)
            refuse_viewer(socket);
    }
    if (socket->typing)
        attachment_type(attachment, piece->data + piece->first, piece->len - piece->first);
}

static bool greet(struct attachment *attachment)
{
    const struct pty_socket *socket = socket_of(attachment);
    struct error err;
    int started = follower_started(&attachment->follower, &err);

    if (started < 0)
        fail(attachment, "START_FAILED", err.message);
    if (started <= 0)
        return false;
    struct buf *out = attachment_open_message(attachment, "connected");
    json_string(out, "session_id", socket->id);
    json_string(out, "mode", attachment->follower.record->pty.rows ? "pty" : "pipe");
    json_string(out, "role", socket->viewer ? "viewer" : "holder");
    attachment_send_message(attachment, out);
    return true;
}

static bool begin_output(struct attachment *attachment, const struct log_piece *first,
                         struct buf *out)
{
    const struct pty_socket *socket = socket_of(attachment);

    if (attachment->greeted && !socket->viewer) {
        buf_add_char(out, first->span.stream == STREAM_STDOUT ? CHANNEL_STDOUT : CHANNEL_STDERR);
        return true;
    }
    buf_add_char(out, CHANNEL_REPLAY);
    for (int shift = 56; shift >= 0; shift -= 8)
        buf_add_char(out, (char)((socket->base + first->offset) >> shift));
    return false;
}

static void part(struct attachment *attachment)
{
    struct buf *out = attachment_open_message(attachment, "exit");

    json_int(out, "exit_code", command_exit_code(attachment->follower.record));
    attachment_send_message(attachment, out);
    websocket_close(&attachment->socket, CLOSE_NORMAL, "");
}

void pty_release_holder(struct pty *pty)
{
    if (pty->holder)
        socket_of(pty->holder)->held = NULL;
    pty->holder = NULL;
}

static void done(struct attachment *attachment)
{
    if (socket_of(attachment)->held)
        pty_release_holder(socket_of(attachment)->held);
}

static bool is_text(const char *given, const char *text)
{
    return given && strcmp(given, text) == 0;
}

/* Returns whether it has answered the call. */
static bool turn_away(struct call *call, const struct pty *pty, const struct socket_query *query)
{
    bool viewer = is_text(query->mode, "viewer");

    if (viewer && !pty_running(pty))
        opensandbox_reply_error(call, 409, "VIEWER_REQUIRES_RUNNING_SESSION",
                                "nothing runs in this pty; a holder starts it");
    else if (!viewer && pty->holder && websocket_open(&pty->holder->socket) &&
             !is_text(query->takeover, "1"))
        opensandbox_reply_error(call, 409, "ALREADY_CONNECTED",
                                "this pty has a holder; add takeover=1, or mode=viewer");
    return http_committed(call->request);
}

static void take_over(struct pty *pty, struct pty_socket *socket)
{
    if (pty->holder) {
        websocket_close(&pty->holder->socket, CLOSE_TAKEN_OVER, "TAKEN_OVER");
        follower_step(&pty->holder->follower);
    }
    pty_release_holder(pty);
    pty->holder = &socket->attachment;
    socket->held = pty;
}

static int handle_socket(struct call *call, const void *args, struct error *err)
{
    static const struct attachment_kind kind = {.follower = ATTACHMENT_FOLLOWER(struct pty_socket),
                                                .protocol = "opensandbox-pty",
                                                .take = take,
                                                .on_input_refused = on_input_refused,
                                                .greet = greet,
                                                .begin_output = begin_output,
                                                .part = part,
                                                .done = done};
    const struct socket_query *query = args;
    struct pty *pty = pty_find(call);

    if (!pty || turn_away(call, pty, query))
        return 0;
    if (websocket_check_request(call->request, err) < 0 ||
        (!pty_running(pty) &&
         pty_start(pty, call->api->supervisor, !is_text(query->pty, "0"), err) < 0))
        return -1;
    struct pty_socket *socket = attachment_new(call, &kind, err);
    if (!socket)
        return -1;
    struct attachment *attachment = &socket->attachment;
    memcpy(socket->id, pty->id, sizeof socket->id);
    socket->base = pty->base;
    socket->viewer = is_text(query->mode, "viewer");
    attachment->socket.collects_text = true;
    attachment->greet_at = output_log_end(process_log(pty->watch.process));
    uint64_t offset = min_of(query->since - min_of(query->since, pty->base), attachment->greet_at);
    if (attachment_begin(attachment, pty->watch.process, offset, err) < 0)
        return -1;
    if (!socket->viewer) {
        take_over(pty, socket);
        attachment_take_seat(attachment);
    }
    return 0;
}

static const struct field socket_fields[] = {
    FIELD("pty", STRING, struct socket_query, pty),
    FIELD("since", UINT, struct socket_query, since),
    FIELD("takeover", STRING, struct socket_query, takeover),
    FIELD("mode", STRING, struct socket_query, mode),
    {0},
};

const struct route route_pty_socket = {"GET",
                                       "/pty/{id}/ws",
                                       handle_socket,
                                       sizeof(struct socket_query),
                                       .query = socket_fields,
                                       .token_protocol = "base64url.bearer.execd.opensandbox."};
