/*
 * One end of a WebSocket, in either role: control frames, the close handshake, and pings that find
 * a dead peer. Its owner feeds it what arrives, and it writes through a transport.
 *
 * Back-pressure is the owner's in both directions: it stops asking for pieces while it cannot use
 * them, and sends only while websocket_writable.
 */
#pragma once

#include "execd/base/error.h"
#include "execd/http/frames.h"

#define WEBSOCKET_PING_MS 10000

struct event_base;
struct http_request;

/* Nothing here may free the WebSocket before it returns. */
struct websocket_transport {
    void (*write)(void *peer, const struct buf *bytes);
    bool (*writable)(void *peer);
    /* Closes, after what has been written. `clean` says that the close handshake was made. */
    void (*end)(void *peer, bool clean);
    /* Optional: whether a budget has room for a message that has grown to this size. */
    bool (*may_hold)(void *peer, size_t bytes);
};

struct websocket_config {
    const struct websocket_transport *transport;
    void *peer;
    bool client;
    uint64_t max_message_bytes;
    uint64_t patience_ms; /* a peer that is silent this long, in spite of pings, is dead */
};

/* A part of a message, or all of one that is collected. The owner may write to it. */
struct websocket_piece {
    bool text, first, last;
    char *data;
    size_t len;
};

/* All zeros is safe for websocket_done. */
struct websocket {
    /* The owner's to set. */
    bool collects_text, collects_binary;
    bool unheard; /* it is not reading, so the peer's silence means nothing */
    bool lingers; /* each direction stays open until its own sender closes it */

    enum websocket_state {
        WEBSOCKET_CLOSED,
        WEBSOCKET_OPEN,
        WEBSOCKET_PEER_CLOSED, /* only if it lingers */
        WEBSOCKET_CLOSING,     /* what the peer still sends is dropped, unless it lingers */
    } state;
    unsigned peer_code; /* 0 until the peer has closed */

    /* Private. */
    struct websocket_config config;
    struct frame_reader reader;
    struct buf data;
    bool inside_message;
    struct event *timer;
    uint64_t silent_ms;
    bool owes_pong;
    char pong[FRAME_MAX_CONTROL_BYTES];
    size_t pong_len;
};

int websocket_init(struct websocket *socket, struct event_base *base,
                   const struct websocket_config *config, struct error *err);
void websocket_done(struct websocket *socket);

/*
 * Takes from the front of `*input` up to the next piece; false if there is none in it. The piece
 * lasts until websocket_used, which must come before the next call.
 */
bool websocket_next(struct websocket *socket, struct bytes *input, struct websocket_piece *piece);
void websocket_used(struct websocket *socket);

/* Whether messages can be sent at all. */
bool websocket_open(const struct websocket *socket);
/* Whether to send one now. Call it when the transport has made room: it sends what is owed. */
bool websocket_writable(struct websocket *socket);
void websocket_send(struct websocket *socket, enum opcode opcode, const struct buf *message);
/* Begins or completes the handshake. A long reason is cut. */
void websocket_close(struct websocket *socket, unsigned code, const char *reason);
/* Ends the transport, and waits for no answer. */
void websocket_drop(struct websocket *socket);

/* The server's side. */
int websocket_check_request(struct http_request *request, struct error *err);
/*
 * Upgrades a request that has passed that check, and has a handler which takes a body. `protocol`
 * is chosen if the client offers it.
 */
int websocket_accept(struct websocket *socket, struct http_request *request, const char *protocol,
                     struct error *err);
