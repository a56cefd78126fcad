/* An HTTP/1.1 server on libevent and llhttp. It owns its connections and knows no route. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "execd/base/error.h"
#include "execd/base/util.h"

#define HTTP_MAX_HEAD_BYTES (64 * KIB)

struct event_base;
struct http_request;
struct http_server;

struct http_limits {
    uint64_t max_connections;
    uint64_t max_body_bytes;     /* one collected body */
    uint64_t max_buffered_bytes; /* all heads and collected bodies; as much again for replies */
    uint64_t header_timeout_ms;
    uint64_t stall_timeout_ms;
};

struct http_service {
    /* A request's head has arrived. */
    void (*on_request)(void *arg, struct http_request *request);
    /* The server refuses a request, of which it may know nothing: reply with `err` at once. */
    void (*on_refusal)(void *arg, struct http_request *request, const struct error *err);
    void *arg;
};

struct http_server *http_server_new(struct event_base *base, const struct http_limits *limits,
                                    const struct http_service *service);
/* Takes over a listening, non-blocking socket, also when it fails. */
int http_server_adopt(struct http_server *server, int fd, struct error *err);
/* Stops listening. Closes each connection once it has no request in flight, or stalls briefly. */
void http_server_drain(struct http_server *server);
bool http_server_idle(const struct http_server *server);
void http_server_free(struct http_server *server);
