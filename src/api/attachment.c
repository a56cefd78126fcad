#include "execd/api/attachment.h"

#include "execd/base/clock.h"
#include "execd/base/json_writer.h"

static const struct attachment_kind *kind_of(const struct attachment *attachment)
{
    return container_of(attachment->follower.kind, struct attachment_kind, follower);
}

static void update_hold(struct attachment *attachment)
{
    struct follower *follower = &attachment->follower;
    uint64_t read = attachment->cursor.read;
    bool caught_up = read == output_log_end(attachment->cursor.log);

    attachment->has_typed &= attachment->typed_up_to == follower->record->stdin_bytes &&
                             websocket_open(&attachment->socket);
    attachment->holds = attachment->has_typed && (attachment->holds || caught_up);
    if (caught_up || !attachment->holds) {
        attachment->stuck_since_ms = 0;
    } else {
        /* TCP shows a slow reader's progress only now and then, so it is in no hurry alone. */
        if (!attachment->stuck_since_ms || read != attachment->stuck_at ||
            !process_watched_by_others(&follower->watch))
            attachment->stuck_since_ms = clock_now_ms();
        attachment->stuck_at = read;
        attachment->holds =
            !follower_due(follower, attachment->stuck_since_ms + ATTACHMENT_PATIENCE_MS);
    }
    process_hold(&follower->watch, attachment->holds ? read : LOG_NO_PIN);
}

void attachment_take_seat(struct attachment *attachment)
{
    if (!attachment->has_typed)
        http_shorten_queue(attachment->follower.call.request);
    /* One that has been let go for a stall must take output again, not only type. */
    attachment->holds |= !attachment->has_typed || websocket_writable(&attachment->socket);
    attachment->has_typed = true;
    attachment->typed_up_to = attachment->follower.record->stdin_bytes;
    update_hold(attachment);
}

void attachment_type(struct attachment *attachment, const char *data, size_t len)
{
    attachment->input = (struct bytes){data, len};
}

/* Returns whether it is ready for the client's next piece. */
static bool flush_input(struct attachment *attachment)
{
    struct websocket *socket = &attachment->socket;
    struct bytes *input = &attachment->input;
    struct error err;
    size_t taken = 0;

    if (!websocket_open(socket))
        input->len = 0;
    if (input->len && process_write_input(attachment->follower.process, input->data, input->len,
                                          &taken, &err) < 0) {
        input->len = 0;
        kind_of(attachment)->on_input_refused(attachment, &err);
    }
    if (taken) {
        *input = (struct bytes){input->data + taken, input->len - taken};
        attachment_take_seat(attachment);
    }
    if (attachment->has_piece && !input->len) {
        attachment->has_piece = false;
        websocket_used(socket);
    }
    /* Or a client that provokes answers and reads none could have them pile up. */
    attachment->answer_waits &= websocket_open(socket) && !websocket_writable(socket);
    socket->unheard = input->len || attachment->answer_waits;
    return !socket->unheard;
}

int attachment_take_body(struct follower *follower, const char *data, size_t len, size_t *taken,
                         struct error *err)
{
    struct attachment *attachment = container_of(follower, struct attachment, follower);
    struct bytes input = {data, len};
    struct websocket_piece piece;
    (void)err;

    while (flush_input(attachment) && websocket_next(&attachment->socket, &input, &piece)) {
        api_touch(follower->call.api);
        attachment->has_piece = true;
        kind_of(attachment)->take(attachment, &piece);
    }
    *taken = len - input.len;
    return 0;
}

int attachment_decode(const struct attachment *attachment, const struct websocket_piece *piece,
                      const struct field *fields, void *target, struct call_memory *memory,
                      struct error *err)
{
    struct field_decoder decoder = {&memory->arena, target,
                                    attachment->follower.call.mount->dialect->lenient};

    if (json_parse(piece->data, piece->len, &memory->json, err) < 0)
        return -1;
    return fields_from_json(&decoder, fields, memory->json, err);
}

struct buf *attachment_open_message(struct attachment *attachment, const char *type)
{
    struct buf *out = call_buffer(&attachment->follower.call);

    json_open(out, NULL, '{');
    json_string(out, "type", type);
    return out;
}

void attachment_send_message(struct attachment *attachment, struct buf *message)
{
    attachment->answer_waits |= !websocket_writable(&attachment->socket);
    json_close(message, '}');
    websocket_send(&attachment->socket, OPCODE_TEXT, message);
}

/* Sends one message's worth of the output before `stop`, and returns how much work that was. */
static size_t send_output(struct attachment *attachment, uint64_t stop)
{
    const struct attachment_kind *kind = kind_of(attachment);
    struct buf *out = call_buffer(&attachment->follower.call);
    size_t work = FOLLOWER_PIECE_COST;
    struct log_piece piece;

    (void)log_cursor_next(&attachment->cursor, stop, false, &piece);
    if (piece.gap) {
        if (kind->on_gap)
            kind->on_gap(attachment, &piece);
        return work;
    }
    bool one_stream = kind->begin_output && kind->begin_output(attachment, &piece, out);
    enum stream stream = piece.span.stream;
    struct log_cursor reached;
    do {
        buf_add(out, piece.span.data, piece.span.len);
        work += piece.span.len + FOLLOWER_PIECE_COST;
        reached = attachment->cursor;
    } while (work < LOG_BLOCK_BYTES && log_cursor_next(&attachment->cursor, stop, false, &piece) &&
             !piece.gap && (!one_stream || piece.span.stream == stream));
    attachment->cursor = reached;
    websocket_send(&attachment->socket, OPCODE_BINARY, out);
    return work;
}

static void send_what_is_due(struct attachment *attachment)
{
    struct follower *follower = &attachment->follower;
    const struct attachment_kind *kind = kind_of(attachment);

    for (size_t work = 0;
         websocket_writable(&attachment->socket) && follower_may_write(follower, work);) {
        uint64_t stop = attachment->greeted ? follower_stop(follower, attachment->end_at_first)
                                            : attachment->greet_at;
        if (attachment->cursor.read < stop) {
            work += send_output(attachment, stop);
        } else if (!attachment->greeted) {
            if (!(attachment->greeted = kind->greet(attachment)))
                return;
        } else if (process_ended(follower->record)) {
            kind->part(attachment);
        } else {
            return;
        }
    }
}

int attachment_step(struct follower *follower, struct error *err)
{
    struct attachment *attachment = container_of(follower, struct attachment, follower);
    struct websocket *socket = &attachment->socket;
    (void)err;

    (void)flush_input(attachment);
    send_what_is_due(attachment);
    update_hold(attachment);
    if ((follower->body_ended && !attachment->input.len) ||
        (socket->state == WEBSOCKET_CLOSING && http_draining(follower->call.request)))
        websocket_drop(socket);
    return 0;
}

void attachment_done(struct follower *follower)
{
    struct attachment *attachment = container_of(follower, struct attachment, follower);

    if (kind_of(attachment)->done)
        kind_of(attachment)->done(attachment);
    websocket_done(&attachment->socket);
}

void *attachment_new(struct call *call, const struct attachment_kind *kind, struct error *err)
{
    return follower_new(call, &kind->follower, err);
}

int attachment_begin(struct attachment *attachment, struct process *process, uint64_t offset,
                     struct error *err)
{
    struct follower *follower = &attachment->follower;

    follower_watch(follower, process);
    attachment->end_at_first = output_log_end(process_log(process));
    log_cursor_init(&attachment->cursor, process_log(process), offset, false);
    if (websocket_accept(&attachment->socket, follower->call.request, kind_of(attachment)->protocol,
                         err) < 0)
        return -1;
    follower_step(follower);
    return 0;
}
