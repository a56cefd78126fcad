/*
 * websocket_client HOST:PORT PATIENCE_MS: the daemon's WebSocket client, as a program that sends
 * each message back. The text "close" has it begin the close handshake. It prints how it ended.
 */
#include "execd/http/websocket_client.h"

#include <err.h>
#include <event2/event.h>
#include <stdio.h>
#include <string.h>

#define MAX_MESSAGE_BYTES (4 * MIB)

static struct websocket_client *client;

static void on_writable(void *arg, struct websocket *socket)
{
    (void)arg;
    (void)socket;
    websocket_client_pause(client, false);
}

static void on_message(void *arg, struct websocket *socket, const struct websocket_piece *message)
{
    (void)arg;
    if (message->text && message->len == 5 && memcmp(message->data, "close", 5) == 0)
        websocket_close(socket, 4000, "as asked");
    websocket_send(socket, message->text ? OPCODE_TEXT : OPCODE_BINARY,
                   &(struct buf){.data = message->data, .len = message->len});
    websocket_client_pause(client, websocket_open(socket) && !websocket_writable(socket));
}

static void on_end(void *arg, unsigned code, const struct error *err)
{
    (void)arg;
    if (err)
        (void)printf("failed: %s\n", err->message);
    else
        (void)printf("closed: %u\n", code);
    websocket_client_free(client);
}

int main(int argc, char **argv)
{
    static const struct websocket_client_handler handler = {on_writable, on_message, on_end};
    struct event_base *base = event_base_new();
    struct http_client *http = http_client_new(base);
    scoped_buf struct buf headers = {0};
    struct address address;
    struct error err;

    if (argc != 3 || !base || !http)
        errx(2, "usage: websocket_client HOST:PORT PATIENCE_MS");
    header_write(&headers, "Host", argv[1]);
    struct websocket_dial dial = {&address, "/", &headers, MAX_MESSAGE_BYTES,
                                  strtoull(argv[2], NULL, 10)};
    if (address_parse(argv[1], &address, &err) < 0 ||
        websocket_client_start(http, &dial, &handler, NULL, &client, &err) < 0)
        errx(1, "%s", err.message);
    (void)event_base_dispatch(base);
    http_client_free(http);
    event_base_free(base);
    return 0;
}
