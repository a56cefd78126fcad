/*
 * A connection, over a socket pair: however the bytes are split, the service sees the same requests
 * and the client the same replies, and nothing stays behind. The service only echoes.
 *
 * Input: two bytes for the splits, then what the client sends.
 */
#include <ctype.h>
#include <event2/event.h>

#include "../../src/http/conn.h"
#include "fuzz.h"

#define NEVER_MS UINT64_C(3600000)

/* The letter after a path's first slash says how it is served. Any other collects the body. */
enum manner {
    MANNER_EARLY = 'e', /* replies without reading the body */
    MANNER_STREAM = 's',
    MANNER_PAUSE = 'p', /* takes half of what it is offered, and resumes later */
    MANNER_UPGRADE = 'u',
};

struct exchange {
    struct buf seen; /* by the service */
    struct buf replies;
    struct http_request *attached;
    struct buf body;
    enum manner manner;
    bool paused;
};

static void note(struct exchange *exchange, const char *text)
{
    buf_add(&exchange->seen, text, strlen(text) + 1);
}

/* As relayed, because that has no Date to differ. */
static void start_reply(struct http_request *request, int status)
{
    http_start_relayed(request, status, "Fuzz");
}

/* Only whole bodies are noted: how much of a broken one arrives does depend on the splits. */
static void echo(struct exchange *exchange, struct http_request *request, struct bytes body)
{
    struct buf part = {(char *)body.data, .len = body.len};
    uint64_t length;

    (void)http_has_body(request, &length);
    require(length == HTTP_CHUNKED || length == body.len);
    buf_add(&exchange->seen, body.data, body.len);
    start_reply(request, 200);
    if (exchange->manner == MANNER_STREAM)
        http_write(request, &part);
    http_end(request, &part);
}

static void on_collected(void *arg, struct http_request *request, char *body, size_t len)
{
    echo(arg, request, (struct bytes){body, len});
}

static size_t on_body(void *arg, const char *data, size_t len)
{
    struct exchange *exchange = arg;
    size_t taken = exchange->manner == MANNER_STREAM ? len : len - len / 2;

    require(len && !exchange->paused);
    buf_add(&exchange->body, data, taken);
    exchange->paused = taken < len;
    return taken;
}

static void on_body_end(void *arg)
{
    struct exchange *exchange = arg;

    if (exchange->attached->upgraded)
        http_end(exchange->attached, &exchange->body);
    else
        echo(exchange, exchange->attached, bytes_of(&exchange->body));
}

static void on_release(void *arg, bool answered)
{
    struct exchange *exchange = arg;

    require(exchange->attached);
    note(exchange, answered ? "answered" : "broken off");
    buf_done(&exchange->body);
    exchange->attached = NULL;
    exchange->paused = false;
}

/* The proxy passes these on, so none may be able to end its line or its field early. */
static void note_head(struct exchange *exchange, const struct http_request *request)
{
    struct headers headers = http_headers(request);

    require(*http_method(request) && *http_path(request));
    require(!strpbrk(http_path(request), " \r\n?") && !strpbrk(http_query(request), " \r\n"));
    note(exchange, http_method(request));
    note(exchange, http_path(request));
    note(exchange, http_query(request));
    note(exchange, http_host(request) ? http_host(request) : "no host");
    for (const char *name, *value; headers_next(&headers, &name, &value);) {
        require(*name && !strpbrk(name, ": \t\r\n") && !strpbrk(value, "\r\n"));
        require(!isblank((unsigned char)*value));
        note(exchange, name);
        note(exchange, value);
    }
    require(headers.at == headers.end);
    require(!http_header(request, "Content-Length") || !http_header(request, "Transfer-Encoding"));
}

static void on_request(void *arg, struct http_request *request)
{
    static const struct http_handler handler = {on_body, on_body_end, .on_release = on_release};
    struct exchange *exchange = arg;

    require(!exchange->attached);
    note_head(exchange, request);
    exchange->manner = (enum manner)http_path(request)[1];
    if (exchange->manner == MANNER_EARLY) {
        start_reply(request, 204);
        http_end(request, NULL);
    } else if (exchange->manner == MANNER_STREAM || exchange->manner == MANNER_PAUSE ||
               exchange->manner == MANNER_UPGRADE) {
        http_attach(exchange->attached = request, &handler, exchange);
    } else {
        http_collect_body(request, on_collected, exchange);
    }
    if (exchange->manner == MANNER_UPGRADE && http_may_upgrade(request)) {
        start_reply(request, 101);
        http_upgrade(request, "echo");
    }
}

/* Of two faults, the splits decide which is found first, so the reason is not compared. */
static void on_refusal(void *arg, struct http_request *request, const struct error *err)
{
    require(*err->message && err->code != ERROR_INTERNAL);
    note(arg, "refused");
    start_reply(request, 400);
    http_end(request, NULL);
}

/* Runs both ends until neither has anything to do. */
static void settle(struct event_base *base, struct exchange *exchange, int client)
{
    for (bool moved = true; moved;) {
        require(event_base_loop(base, EVLOOP_NONBLOCK) >= 0);
        char *to = buf_reserve(&exchange->replies, 16 * KIB);
        require(to);
        ssize_t got = recv(client, to, 16 * KIB, 0);
        exchange->replies.len += (size_t)max_of(got, 0);
        moved = got > 0 || exchange->paused;
        if (exchange->paused) {
            exchange->paused = false;
            http_resume_body(exchange->attached);
        }
    }
}

static void converse(struct event_base *base, struct splitter splitter, struct exchange *exchange)
{
    static const struct http_limits limits = {1, 40 * KIB, 64 * KIB, NEVER_MS, NEVER_MS};
    struct http_service service = {on_request, on_refusal, exchange};
    struct http_server *server = http_server_new(base, &limits, &service);
    int ends[2];

    require(server);
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0);
    scoped_fd int client = ends[0];
    /* So that a large reply has to wait for its reader. */
    (void)setsockopt(ends[1], SOL_SOCKET, SO_SNDBUF, &(int){4 * KIB}, sizeof(int));
    conn_open(server, ends[1], &(struct address){.any.sa_family = AF_UNIX}, NULL);
    for (struct bytes piece; splitter_next(&splitter, &piece);) {
        while (piece.len && server->connections) {
            ssize_t sent = send(client, piece.data, piece.len, MSG_NOSIGNAL);
            require(sent > 0);
            piece = (struct bytes){piece.data + sent, piece.len - (size_t)sent};
            settle(base, exchange, client);
        }
    }
    (void)shutdown(client, SHUT_WR);
    settle(base, exchange, client);
    require(!server->connections && !server->request_bytes && !server->reply_bytes);
    require(!exchange->attached);
    http_server_free(server);
}

static void exchange_done(struct exchange *exchange)
{
    buf_done(&exchange->seen);
    buf_done(&exchange->replies);
}

void fuzz_one(struct bytes input)
{
    static struct event_base *base;
    struct splitter splitter = splitter_take(&input);
    scoped_buf struct buf wire = {0};
    struct exchange whole = {0}, split = {0};

    require(base || (base = event_base_new()));
    take_stretched(&input, &wire);
    splitter.rest = bytes_of(&wire);
    converse(base, (struct splitter){.rest = splitter.rest}, &whole);
    converse(base, splitter, &split);
    require(bytes_equal(bytes_of(&whole.seen), bytes_of(&split.seen)));
    require(bytes_equal(bytes_of(&whole.replies), bytes_of(&split.replies)));
    exchange_done(&whole);
    exchange_done(&split);
}
