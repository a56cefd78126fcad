/* What the parts of the server share. */
#pragma once

#include <llhttp.h>
#include <sys/socket.h>

#include "execd/base/address.h"
#include "execd/base/buf.h"
#include "execd/base/list.h"
#include "execd/http/request.h"
#include "execd/http/server.h"

/* What a request or a reply may buffer outside the shared budget, so small ones always work. */
#define FREE_REQUEST_BYTES (16 * KIB)
#define FREE_REPLY_BYTES (16 * KIB)

struct http_server {
    struct event_base *base;
    struct http_limits limits;
    struct http_service service;
    struct list listeners;
    struct event *resume_accepting;
    struct list idle; /* connections with no request in flight, longest wait first */
    struct list busy;
    size_t connections;
    size_t request_bytes, reply_bytes; /* charged to the two budgets */
    bool starved;                      /* accept is failing, and the log knows */
    bool draining;
};

enum conn_state {
    CONN_HEAD,
    CONN_BODY,
    CONN_READ, /* the whole request is in */
    CONN_UPGRADED,
    CONN_LINGER, /* our side is closed; input is discarded so that no reset overtakes the reply */
    CONN_DEAD,
};

enum reply_state {
    REPLY_NONE,
    REPLY_STREAMING,
    REPLY_ENDED,
};

enum conn_timer {
    TIMER_NONE,
    TIMER_HEAD,
    TIMER_BODY,
    TIMER_WATCH,
    TIMER_LINGER,
};

struct http_request {
    /* The target, then each header's name and value, all ended by NUL. */
    struct buf head;
    size_t head_wire_bytes;
    size_t headers_start;
    char last_head_byte;
    const char *method, *path, *query, *host;
    bool head_complete, complete;
    bool old_version; /* HTTP/1.0: no chunks */
    bool chunked;
    bool keep_alive;
    bool expects_continue;
    uint64_t content_length;
    size_t charged_bytes, handler_bytes;

    const struct http_handler *handler;
    void *handler_arg;
    bool body_paused;
    bool wants_writable;
    http_body_fn *on_collected;
    void *collected_arg;
    struct buf collected;

    enum reply_state reply;
    int status;
    const char *reason; /* of a relayed reply */
    bool has_length;
    uint64_t length;
    struct buf reply_headers;
    bool upgraded; /* `complete` then waits for the end of file */
    bool aborted;
    bool close_after;
    size_t probes; /* bytes that reply_probe sent ahead of the next head or chunk */
};

struct conn {
    struct list node;
    struct http_server *server;
    int fd;
    bool loopback;
    char peer[INET6_ADDRSTRLEN];
    enum conn_state state;
    struct event *readable, *writable, *timer, *wake;
    enum conn_timer timer_kind;
    uint64_t since_ms; /* idle or lingering since */
    unsigned half_closed_ticks;
    bool served; /* at least one request */
    bool eof;

    llhttp_t parser;
    /* Refilled only when all of it is used. Body bytes are gathered behind the parser. */
    struct buf in;
    size_t parsed, body_start, body_end;

    struct buf out; /* what the kernel has not taken yet */
    size_t sent;
    size_t charged_bytes;
    uint64_t progress_ms;
    int unsent_in_kernel;

    struct http_request request;
};

static inline struct conn *conn_of(const struct http_request *request)
{
    return container_of(request, struct conn, request);
}

/* conn.c */
/* Takes over `fd`, also when it fails. With a refusal, that is all the connection will say. */
void conn_open(struct http_server *server, int fd, const struct address *peer,
               const struct error *refusal);
void conn_free(struct conn *conn);
/* Has the loop advance the connection. */
void conn_wake(struct conn *conn);
void conn_kill(struct conn *conn);
/* Its next run sets them anew. */
void conn_restart_timers(struct conn *conn);
/* Gives up on the current request: says why if the reply has not begun, then closes. */
void conn_refuse(struct conn *conn, const struct error *err);

/* parser.c */
void parser_reset(struct conn *conn);
/* Parses buffered input, up to the end of the head or of the message. */
int parser_feed(struct conn *conn, struct error *err);

/* request.c */
/* Brings the request's share of the budget up to date. */
int request_charge(struct http_request *request, struct error *err);
int request_collect(struct http_request *request, const char *data, size_t len, struct error *err);
void request_deliver_collected(struct http_request *request);
void request_release(struct http_request *request);
void request_reset(struct http_request *request);

/* reply.c */
void reply_continue(struct conn *conn);
void reply_flush(struct conn *conn);
/* False if this reply has no room for one, so that end of file must count as a disconnect. */
bool reply_probe(struct conn *conn);
