#include "execd/http/websocket.h"

#include <event2/event.h>
#include <inttypes.h>
#include <string.h>

#include "execd/base/clock.h"
#include "execd/base/log.h"
#include "execd/base/random.h"

#define KEEP_IDLE_BYTES (4 * KIB)
#define KEEP_BUSY_BYTES (256 * KIB)

static void send_frame(struct websocket *socket, enum opcode opcode, struct bytes payload)
{
    /* Only the loop sends, and a frame has left this buffer before the call returns. */
    static struct buf frame;
    uint8_t mask[FRAME_MASK_BYTES];
    struct error err;

    if (socket->config.client && random_fill(mask, sizeof mask, &err) < 0) {
        websocket_drop(socket);
        return;
    }
    frame_write(&frame, opcode, payload, socket->config.client ? mask : NULL);
    socket->config.transport->write(socket->config.peer, &frame);
    buf_reset(&frame, KEEP_BUSY_BYTES);
}

static void end(struct websocket *socket, bool clean)
{
    if (socket->state == WEBSOCKET_CLOSED)
        return;
    socket->state = WEBSOCKET_CLOSED;
    (void)event_del(socket->timer);
    socket->config.transport->end(socket->config.peer, clean);
}

void websocket_drop(struct websocket *socket)
{
    end(socket, false);
}

bool websocket_open(const struct websocket *socket)
{
    return socket->state == WEBSOCKET_OPEN || socket->state == WEBSOCKET_PEER_CLOSED;
}

static bool has_room(const struct websocket *socket)
{
    return socket->config.transport->writable(socket->config.peer);
}

/* Only the latest ping is answered, so a peer that pings and never reads can grow nothing. */
bool websocket_writable(struct websocket *socket)
{
    if (socket->owes_pong && websocket_open(socket) && has_room(socket)) {
        socket->owes_pong = false;
        send_frame(socket, OPCODE_PONG, (struct bytes){socket->pong, socket->pong_len});
    }
    return websocket_open(socket) && has_room(socket);
}

void websocket_send(struct websocket *socket, enum opcode opcode, const struct buf *message)
{
    if (message->failed)
        websocket_close(socket, CLOSE_INTERNAL_ERROR, "out of memory");
    else if (websocket_open(socket))
        send_frame(socket, opcode, (struct bytes){message->data, message->len});
}

void websocket_close(struct websocket *socket, unsigned code, const char *reason)
{
    char payload[FRAME_MAX_CONTROL_BYTES] = {(char)(code >> 8), (char)code};
    size_t len = 2;

    if (!websocket_open(socket))
        return;
    /* The peer would take a reason that is not UTF-8 for a fault of ours. */
    for (size_t left = strlen(reason), size; left; left -= size, reason += size, len += size) {
        enum utf8_kind kind;
        size = utf8_next(reason, left, &kind);
        if (kind != UTF8_VALID || len + size > sizeof payload)
            break;
        memcpy(payload + len, reason, size);
    }
    socket->state = WEBSOCKET_CLOSING;
    send_frame(socket, OPCODE_CLOSE, (struct bytes){payload, code == CLOSE_NO_CODE ? 0 : len});
    if (socket->peer_code)
        end(socket, true);
}

static void fail(struct websocket *socket, unsigned code, const char *why)
{
    log_event("websocket.failed", "code=%u cause=\"%s\"", code, why);
    websocket_close(socket, code, why);
    websocket_drop(socket);
}

static bool may_hold(const struct websocket *socket, size_t bytes)
{
    const struct websocket_config *config = &socket->config;

    return !config->transport->may_hold || config->transport->may_hold(config->peer, bytes);
}

void websocket_used(struct websocket *socket)
{
    buf_reset(&socket->data, socket->inside_message ? KEEP_BUSY_BYTES : KEEP_IDLE_BYTES);
    (void)may_hold(socket, 0);
}

static bool take_data(struct websocket *socket, const struct frame_event *event,
                      struct websocket_piece *piece)
{
    bool collects = event->text ? socket->collects_text : socket->collects_binary;

    if (socket->state == WEBSOCKET_CLOSING && !socket->lingers) {
        websocket_used(socket);
        return false;
    }
    if (collects && !may_hold(socket, socket->data.len)) {
        fail(socket, CLOSE_TRY_AGAIN, "messages in flight hold too much memory");
        return false;
    }
    if (!event->last && (collects || !socket->data.len))
        return false;
    *piece = (struct websocket_piece){event->text, !socket->inside_message, event->last,
                                      socket->data.data, socket->data.len};
    socket->inside_message = !event->last;
    return true;
}

static void take_close(struct websocket *socket, unsigned code)
{
    socket->peer_code = code;
    if (socket->state == WEBSOCKET_CLOSING)
        end(socket, true);
    else if (socket->lingers)
        socket->state = WEBSOCKET_PEER_CLOSED;
    else
        websocket_close(socket, code, "");
}

bool websocket_next(struct websocket *socket, struct bytes *input, struct websocket_piece *piece)
{
    while (input->len && socket->state != WEBSOCKET_CLOSED && !socket->peer_code) {
        struct frame_event event = frame_read(&socket->reader, input, &socket->data);
        /* A peer that goes on talking must not put off the end of the handshake for ever. */
        if (socket->state == WEBSOCKET_OPEN)
            socket->silent_ms = 0;
        if (event.kind == FRAME_DATA && take_data(socket, &event, piece))
            return true;
        if (event.kind == FRAME_PING) {
            memcpy(socket->pong, event.payload.data, event.payload.len);
            socket->pong_len = event.payload.len;
            socket->owes_pong = true;
            (void)websocket_writable(socket);
        } else if (event.kind == FRAME_CLOSE) {
            take_close(socket, event.code);
        } else if (event.kind == FRAME_FAULT) {
            fail(socket, event.code, event.payload.data);
        }
    }
    input->len = 0;
    return false;
}

static uint64_t tick_ms(const struct websocket *socket)
{
    return min_of(WEBSOCKET_PING_MS, socket->config.patience_ms / 3 + 1);
}

static void on_tick(int fd, short what, void *arg)
{
    struct websocket *socket = arg;
    (void)fd;
    (void)what;

    timer_after(socket->timer, tick_ms(socket));
    /* A ping cannot pass a backlog. Whether that moves is for the transport to watch. */
    if (!has_room(socket) || (socket->unheard && socket->state == WEBSOCKET_OPEN) ||
        socket->state == WEBSOCKET_PEER_CLOSED)
        socket->silent_ms = 0;
    if (socket->silent_ms >= socket->config.patience_ms) {
        log_event("websocket.peer_dropped", "silent_ms=%" PRIu64, socket->silent_ms);
        websocket_drop(socket);
        return;
    }
    socket->silent_ms += tick_ms(socket);
    if (websocket_writable(socket) && socket->state == WEBSOCKET_OPEN)
        send_frame(socket, OPCODE_PING, (struct bytes){0});
}

int websocket_init(struct websocket *socket, struct event_base *base,
                   const struct websocket_config *config, struct error *err)
{
    if (!(socket->timer = evtimer_new(base, on_tick, socket)))
        return error_no_memory(err);
    socket->config = *config;
    socket->reader = (struct frame_reader){.masked = !config->client,
                                           .max_message_bytes = config->max_message_bytes};
    socket->state = WEBSOCKET_OPEN;
    timer_after(socket->timer, tick_ms(socket));
    return 0;
}

void websocket_done(struct websocket *socket)
{
    socket->state = WEBSOCKET_CLOSED;
    event_drop(&socket->timer);
    buf_done(&socket->data);
}
