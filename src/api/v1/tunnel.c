/* A TCP connection behind a WebSocket. A close in either direction is that direction's end of file.
 */
#include <string.h>

#include "execd/api/port_finder.h"
#include "execd/base/clock.h"
#include "execd/http/link.h"
#include "execd/http/websocket.h"
#include "internal.h"

/* After the client's close, a service that stays open and says nothing for this long is left. */
#define LINGER_MS 2000

struct tunnel {
    struct follower follower;
    struct port_finder finder;
    struct link *link;
    struct websocket socket;
    uint64_t quiet_since_ms;
    size_t unsent;
};

static void on_data(void *arg, char *data, size_t len)
{
    struct tunnel *tunnel = arg;

    api_touch(tunnel->follower.call.api);
    link_acknowledge(tunnel->link);
    tunnel->quiet_since_ms = 0;
    websocket_send(&tunnel->socket, OPCODE_BINARY, &(struct buf){.data = data, .len = len});
    follower_step(&tunnel->follower);
}

static void on_writable(void *arg)
{
    struct tunnel *tunnel = arg;
    struct call *call = &tunnel->follower.call;
    struct error err;

    if (!http_committed(call->request) &&
        websocket_accept(&tunnel->socket, call->request, NATIVE_PROTOCOL, &err) < 0)
        call_fail(call, &err);
    follower_step(&tunnel->follower);
}

static void on_end(void *arg, const struct error *cause)
{
    struct tunnel *tunnel = arg;
    struct error err;

    if (link_connected(tunnel->link))
        websocket_close(&tunnel->socket, cause ? CLOSE_INTERNAL_ERROR : CLOSE_NORMAL,
                        cause ? cause->message : "");
    else if (port_finder_retry(&tunnel->finder, cause, &err) < 0)
        call_fail(&tunnel->follower.call, &err);
}

static int dial(struct tunnel *tunnel, struct error *err)
{
    static const struct link_handler handler = {on_data, on_writable, on_end};

    link_free(tunnel->link);
    tunnel->link = NULL;
    if (link_dial(tunnel->follower.call.api->base, &tunnel->finder.address, &handler, tunnel,
                  &tunnel->link, err) < 0)
        return port_finder_blame(&tunnel->finder, err, err);
    return 0;
}

static void on_found(struct port_finder *finder, const struct error *cause)
{
    struct tunnel *tunnel = container_of(finder, struct tunnel, finder);
    struct error err;

    if (cause || dial(tunnel, &err) < 0)
        call_fail(&tunnel->follower.call, cause ? cause : &err);
}

/* Closing any sooner would let the service's next word draw a reset, and lose what is queued. */
static void linger(struct tunnel *tunnel, bool flowing)
{
    link_shut(tunnel->link);
    size_t unsent = link_unsent(tunnel->link);
    uint64_t patience_ms = unsent ? tunnel->socket.config.patience_ms : LINGER_MS;

    if (!tunnel->quiet_since_ms || !flowing || unsent != tunnel->unsent)
        tunnel->quiet_since_ms = clock_now_ms();
    tunnel->unsent = unsent;
    if (clock_now_ms() - tunnel->quiet_since_ms >= patience_ms)
        websocket_close(&tunnel->socket, unsent ? CLOSE_INTERNAL_ERROR : CLOSE_NORMAL,
                        unsent ? "the service has not taken all that was sent" : "");
    else
        (void)follower_due(&tunnel->follower, clock_now_ms() + LINGER_MS / 10);
}

static int step(struct follower *follower, struct error *err)
{
    struct tunnel *tunnel = container_of(follower, struct tunnel, follower);
    struct websocket *socket = &tunnel->socket;
    bool draining = http_draining(follower->call.request);

    if (!http_committed(follower->call.request))
        return draining ? error_set(err, ERROR_BAD_GATEWAY, "the daemon is shutting down") : 0;
    bool flowing = websocket_writable(socket), delivered = link_writable(tunnel->link);
    link_pause(tunnel->link, !flowing);
    socket->unheard = !delivered;
    if (draining)
        websocket_close(socket, CLOSE_GOING_AWAY, "the daemon is shutting down");
    if (draining || (follower->body_ended && delivered && !socket->peer_code))
        websocket_drop(socket);
    if (socket->state == WEBSOCKET_PEER_CLOSED)
        linger(tunnel, flowing);
    return 0;
}

/* A close is read only when all before it is with the kernel. */
static int take_body(struct follower *follower, const char *data, size_t len, size_t *taken,
                     struct error *err)
{
    struct tunnel *tunnel = container_of(follower, struct tunnel, follower);
    struct bytes input = {data, len};
    struct websocket_piece piece;

    while (link_writable(tunnel->link) && websocket_next(&tunnel->socket, &input, &piece)) {
        api_touch(follower->call.api);
        link_write(tunnel->link, &(struct bytes){piece.data, piece.len}, 1);
        websocket_used(&tunnel->socket);
    }
    *taken = len - input.len;
    return step(follower, err);
}

static void done(struct follower *follower)
{
    struct tunnel *tunnel = container_of(follower, struct tunnel, follower);

    port_finder_done(&tunnel->finder);
    link_free(tunnel->link);
    websocket_done(&tunnel->socket);
}

static int handle_tunnel(struct call *call, const void *args, struct error *err)
{
    static const struct follower_kind kind = {sizeof(struct tunnel), step, done, take_body};
    uint16_t port;
    (void)args;

    if (port_parse((struct bytes){call->params[0], strlen(call->params[0])}, &port, err) < 0 ||
        websocket_check_request(call->request, err) < 0)
        return -1;
    /* Until the upgrade, so that the request's empty body is not taken for the client's end. */
    http_pause_body(call->request);
    struct tunnel *tunnel = follower_new(call, &kind, err);
    if (!tunnel)
        return -1;
    tunnel->socket.lingers = true;
    port_finder_init(&tunnel->finder, call->api->ports, port, on_found);
    return dial(tunnel, err);
}

const struct route route_tunnel = {"GET", "/v1/ports/{port}/tunnel", handle_tunnel,
                                   .token_protocol = NATIVE_TOKEN_PROTOCOL};
