#include "execd/http/websocket_client.h"

#include <event2/event.h>
#include <string.h>

#include "execd/base/clock.h"
#include "execd/base/codec.h"
#include "execd/base/random.h"
#include "link_pool.h"
#include "websocket_key.h"

struct websocket_client {
    struct event_base *base;
    struct exchange *exchange;
    struct websocket socket;
    struct websocket_config config;
    const struct websocket_client_handler *handler;
    void *arg;
    struct buf answer;   /* that the server must give */
    struct event *timer; /* runs while we wait for the server, and brings the end */
    bool ended, failed;
    struct error failure;
};

static void end_soon(struct websocket_client *client, const struct error *err)
{
    if (client->ended)
        return;
    client->ended = true;
    client->failed = err != NULL;
    if (err)
        client->failure = *err;
    exchange_pause(client->exchange, true);
    timer_after(client->timer, 0);
}

static void on_timer(int fd, short what, void *arg)
{
    struct websocket_client *client = arg;
    (void)fd;
    (void)what;

    if (!client->ended) {
        client->ended = client->failed = true;
        error_record(&client->failure, ERROR_TIMEOUT, "the WebSocket's server has stalled");
    }
    websocket_done(&client->socket);
    exchange_free(client->exchange);
    client->exchange = NULL;
    client->handler->on_end(client->arg, client->socket.peer_code,
                            client->failed ? &client->failure : NULL);
}

static void write_bytes(void *peer, const struct buf *bytes)
{
    struct websocket_client *client = peer;
    struct error err;

    if (bytes->failed) {
        (void)error_no_memory(&err);
        end_soon(client, &err);
        return;
    }
    exchange_write(client->exchange, bytes->data, bytes->len);
    if (!client->ended && !exchange_writable(client->exchange) &&
        !evtimer_pending(client->timer, NULL))
        timer_after(client->timer, client->config.patience_ms);
}

static bool is_writable(void *peer)
{
    const struct websocket_client *client = peer;

    return !client->ended && exchange_writable(client->exchange);
}

static void end_transport(void *peer, bool clean)
{
    struct error err;

    error_record(
        &err, ERROR_INTERNAL,
        "the WebSocket's server fell silent, broke the protocol or sent too large a message");
    end_soon(peer, clean ? NULL : &err);
}

static void on_writable(void *arg)
{
    struct websocket_client *client = arg;

    if (client->ended || client->socket.state == WEBSOCKET_CLOSED)
        return;
    (void)event_del(client->timer);
    if (websocket_writable(&client->socket))
        client->handler->on_writable(client->arg, &client->socket);
}

static int check_answer(const struct websocket_client *client, const struct reply_head *head,
                        struct error *err)
{
    const char *answer = headers_find(head->headers, "Sec-WebSocket-Accept");

    if (head->status != 101)
        return error_set(err, head->status == 404 ? ERROR_NOT_FOUND : ERROR_INTERNAL,
                         "the WebSocket was refused with status %d", head->status);
    if (!answer || strcmp(answer, client->answer.data) != 0 ||
        !headers_list(head->headers, "Upgrade", "websocket") ||
        !headers_list(head->headers, "Connection", "Upgrade") ||
        headers_find(head->headers, "Sec-WebSocket-Extensions"))
        return error_set(err, ERROR_INTERNAL, "the server's WebSocket handshake is wrong");
    return 0;
}

static void on_head(void *arg, const struct reply_head *head)
{
    struct websocket_client *client = arg;
    struct error err;

    if (head->status < 200 && head->status != 101)
        return;
    if (check_answer(client, head, &err) < 0 ||
        websocket_init(&client->socket, client->base, &client->config, &err) < 0)
        end_soon(client, &err);
    else
        on_writable(client);
}

static void on_body(void *arg, const char *data, size_t len)
{
    struct websocket_client *client = arg;
    struct bytes input = {data, len};

    for (struct websocket_piece message; websocket_next(&client->socket, &input, &message);) {
        client->handler->on_message(client->arg, &client->socket, &message);
        websocket_used(&client->socket);
    }
}

static void on_end(void *arg, const struct error *cause)
{
    struct error err;

    error_record(&err, ERROR_INTERNAL, "the WebSocket's server left without closing it");
    end_soon(arg, cause ? cause : &err);
}

static int send_handshake(struct websocket_client *client, struct http_client *http,
                          const struct websocket_dial *dial, struct error *err)
{
    static const struct exchange_handler handler = {on_head, on_body, on_writable, on_end};
    scoped_buf struct buf key = {0};
    scoped_buf struct buf headers = {.failed = dial->headers->failed};
    char random[WEBSOCKET_KEY_BYTES];

    if (random_fill(random, sizeof random, err) < 0)
        return -1;
    base64_encode(&key, random, sizeof random);
    if (!client->timer || !buf_string(&key) || !websocket_key_answer(key.data, &client->answer))
        return error_no_memory(err);
    buf_add(&headers, dial->headers->data, dial->headers->len);
    header_write(&headers, "Connection", "Upgrade");
    header_write(&headers, "Upgrade", "websocket");
    header_write(&headers, "Sec-WebSocket-Version", WEBSOCKET_VERSION);
    header_write(&headers, "Sec-WebSocket-Key", key.data);
    struct exchange_request request = {dial->address, "GET",     dial->target,
                                       &headers,      BODY_NONE, .upgrades = true};
    return exchange_start(http, &request, &handler, client, &client->exchange, err);
}

int websocket_client_start(struct http_client *http, const struct websocket_dial *dial,
                           const struct websocket_client_handler *handler, void *arg,
                           struct websocket_client **started, struct error *err)
{
    static const struct websocket_transport transport = {write_bytes, is_writable,
                                                         .end = end_transport};
    struct websocket_client *client = malloc(sizeof *client);

    if (!client)
        return error_no_memory(err);
    *client = (struct websocket_client){
        .base = http->base,
        .socket = {.collects_text = true, .collects_binary = true},
        .config = {&transport, client, true, dial->max_message_bytes, dial->patience_ms},
        .handler = handler,
        .arg = arg,
        .timer = evtimer_new(http->base, on_timer, client)};
    if (send_handshake(client, http, dial, err) < 0) {
        websocket_client_free(client);
        return -1;
    }
    timer_after(client->timer, dial->patience_ms);
    *started = client;
    return 0;
}

void websocket_client_pause(struct websocket_client *client, bool paused)
{
    if (client->ended)
        return;
    client->socket.unheard = paused;
    exchange_pause(client->exchange, paused);
}

void websocket_client_free(struct websocket_client *client)
{
    if (!client)
        return;
    websocket_done(&client->socket);
    exchange_free(client->exchange);
    event_drop(&client->timer);
    buf_done(&client->answer);
    free(client);
}
