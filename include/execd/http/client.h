/*
 * An HTTP/1.1 client, streamed both ways. It keeps a few connections for a moment, to use again.
 *
 * No function here calls a handler. A handler may free its exchange only in on_end.
 */
#pragma once

#include "execd/http/headers.h"
#include "execd/http/link.h"
#include "execd/http/request.h"

#define CLIENT_MAX_IDLE 32
/* Shorter than any common server's, so that one seldom closes just as a request is sent. */
#define CLIENT_IDLE_MS 1000

#define BODY_CHUNKED HTTP_CHUNKED
#define BODY_NONE (UINT64_MAX - 1)

struct exchange;
struct http_client;

struct exchange_request {
    const struct address *address;
    const char *method, *target;
    const struct buf *headers; /* made with header_write, and saying nothing of the body's end */
    uint64_t body_length;      /* or one of the two above */
    bool closes;               /* the headers say Connection: close */
    bool upgrades;             /* the headers ask for that */
};

struct reply_head {
    int status;
    const char *reason;
    struct headers headers;
    bool has_body;
    uint64_t length; /* BODY_CHUNKED if the reply does not say */
};

struct exchange_handler {
    /*
     * For each 1xx, and then once more. That last head's texts stay until the next on_body or
     * on_end, which comes in the same turn, if need be with no bytes. After 101, both bodies are
     * the bare bytes.
     */
    void (*on_head)(void *arg, const struct reply_head *head);
    void (*on_body)(void *arg, const char *data, size_t len);
    void (*on_writable)(void *arg);
    /* The last call but for on_writable after 101. `err` is NULL if the reply is whole. */
    void (*on_end)(void *arg, const struct error *err);
};

struct http_client *http_client_new(struct event_base *base);
/* After all of its exchanges. */
void http_client_free(struct http_client *client);

int exchange_start(struct http_client *client, const struct exchange_request *request,
                   const struct exchange_handler *handler, void *arg, struct exchange **started,
                   struct error *err);
void exchange_free(struct exchange *exchange);

/* A part of the body. Check exchange_writable first. */
void exchange_write(struct exchange *exchange, const char *data, size_t len);
/* The body has ended. After 101 this closes our side. */
void exchange_finish(struct exchange *exchange);
/* Otherwise on_writable follows when it is. */
bool exchange_connected(const struct exchange *exchange);
bool exchange_writable(const struct exchange *exchange);
/* Stops or resumes reading the reply. */
void exchange_pause(struct exchange *exchange, bool paused);
