/*
 * The client's role: a WebSocket that we dial, whose messages arrive whole.
 *
 * No function here calls the handler. The handler may free the client only in on_end.
 */
#pragma once

#include "execd/http/client.h"
#include "execd/http/websocket.h"

struct websocket_client;

struct websocket_dial {
    const struct address *address;
    const char *target;
    const struct buf *headers; /* made with header_write, Host among them */
    uint64_t max_message_bytes;
    uint64_t patience_ms; /* for the handshake, and then for silence or a stalled write */
};

struct websocket_client_handler {
    /* It has opened, or made room. Send on `socket` while websocket_writable. */
    void (*on_writable)(void *arg, struct websocket *socket);
    void (*on_message)(void *arg, struct websocket *socket, const struct websocket_piece *message);
    /* The last call. `err` is NULL after a close handshake, whose code was `code`. */
    void (*on_end)(void *arg, unsigned code, const struct error *err);
};

int websocket_client_start(struct http_client *http, const struct websocket_dial *dial,
                           const struct websocket_client_handler *handler, void *arg,
                           struct websocket_client **started, struct error *err);
/* Stops or resumes reading. The messages of a read that is under way still arrive. */
void websocket_client_pause(struct websocket_client *client, bool paused);
void websocket_client_free(struct websocket_client *client);
