/* The server's role: the handshake, and an upgraded request as the transport. */
#include <string.h>

#include "conn.h"
#include "execd/base/codec.h"
#include "execd/http/websocket.h"
#include "websocket_key.h"

#define KEY_TEXT_BYTES 24

static void write_bytes(void *peer, const struct buf *bytes)
{
    http_write(peer, bytes);
}

static bool is_writable(void *peer)
{
    return http_writable(peer);
}

static void end(void *peer, bool clean)
{
    if (clean)
        http_end(peer, NULL);
    else
        http_abort(peer);
}

static bool may_hold(void *peer, size_t bytes)
{
    struct error ignored;

    return http_charge(peer, bytes, &ignored) == 0;
}

int websocket_check_request(struct http_request *request, struct error *err)
{
    const char *version = http_header(request, "Sec-WebSocket-Version");
    const char *key = http_header(request, "Sec-WebSocket-Key");
    char decoded[KEY_TEXT_BYTES];
    size_t len;

    if (strcmp(http_method(request), "GET") != 0 || !http_may_upgrade(request) ||
        !headers_list(http_headers(request), "Upgrade", "websocket"))
        return error_invalid(err, "this route is a WebSocket: connect with a ws:// client");
    if (!version || strcmp(version, WEBSOCKET_VERSION) != 0) {
        http_add_header(request, "Sec-WebSocket-Version", WEBSOCKET_VERSION);
        return error_invalid(err, "Sec-WebSocket-Version must be " WEBSOCKET_VERSION);
    }
    if (!key || strlen(key) != KEY_TEXT_BYTES || !base64_decode(key, decoded, &len) ||
        len != WEBSOCKET_KEY_BYTES)
        return error_invalid(err, "Sec-WebSocket-Key must be 16 bytes in base64");
    return 0;
}

int websocket_accept(struct websocket *socket, struct http_request *request, const char *protocol,
                     struct error *err)
{
    static const struct websocket_transport transport = {write_bytes, is_writable, end, may_hold};
    const struct http_server *server = conn_of(request)->server;
    struct websocket_config config = {&transport, request,
                                      .max_message_bytes = server->limits.max_body_bytes,
                                      .patience_ms = server->limits.stall_timeout_ms};
    scoped_buf struct buf answer = {0};

    if (!websocket_key_answer(http_header(request, "Sec-WebSocket-Key"), &answer))
        return error_no_memory(err);
    if (websocket_init(socket, server->base, &config, err) < 0)
        return -1;
    http_add_header(request, "Sec-WebSocket-Accept", answer.data);
    if (headers_list(http_headers(request), "Sec-WebSocket-Protocol", protocol))
        http_add_header(request, "Sec-WebSocket-Protocol", protocol);
    http_upgrade(request, "websocket");
    return 0;
}
