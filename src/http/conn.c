/*
 * A connection's life. Every event ends in run(), which advances as far as it can and then decides
 * what to wait for. Only run() and the server free a connection, so nothing that a handler calls
 * can pull it away.
 *
 * Requests are served one at a time, and the next is parsed only when the reply before it has gone
 * out: a client that pipelines without reading is held back by its own socket.
 */
#include "conn.h"

#include <event2/event.h>
#include <inttypes.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>

#include "execd/base/clock.h"
#include "execd/base/log.h"

#define HEAD_READ_BYTES (4 * KIB)
#define BODY_READ_BYTES (128 * KIB)
#define LINGER_QUIET_MS 5000
#define LINGER_TOTAL_MS 30000
#define WATCH_FIRST_MS 20
#define WATCH_SLOWEST_MS 1000

void conn_wake(struct conn *conn)
{
    event_active(conn->wake, EV_TIMEOUT, 0);
}

void conn_kill(struct conn *conn)
{
    conn->state = CONN_DEAD;
    conn_wake(conn);
}

static void drop_input(struct conn *conn)
{
    conn->in.len = conn->parsed = conn->body_start = conn->body_end = 0;
}

static bool has_input(const struct conn *conn)
{
    return conn->parsed < conn->in.len || conn->body_start < conn->body_end;
}

void conn_refuse(struct conn *conn, const struct error *err)
{
    struct http_request *request = &conn->request;
    const struct http_service *service = &conn->server->service;

    request_release(request);
    request->close_after = true;
    if (request->reply == REPLY_NONE)
        service->on_refusal(service->arg, request, err);
    http_abort(request);
}

static void mark_idle(struct conn *conn)
{
    conn->since_ms = clock_now_ms();
    list_append(&conn->server->idle, &conn->node);
}

void conn_restart_timers(struct conn *conn)
{
    conn->timer_kind = TIMER_NONE;
    (void)event_del(conn->timer);
    (void)event_del(conn->writable);
}

static void await_request(struct conn *conn)
{
    request_reset(&conn->request);
    parser_reset(conn);
    if (!has_input(conn)) {
        drop_input(conn);
        buf_reset(&conn->in, HEAD_READ_BYTES);
    }
    conn->state = CONN_HEAD;
    conn_restart_timers(conn);
    mark_idle(conn);
}

static void close_with_reset(struct conn *conn)
{
    static const struct linger reset = {.l_onoff = 1};

    (void)setsockopt(conn->fd, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
    conn->state = CONN_DEAD;
}

/*
 * Closing with unread input sends a reset, which can destroy the reply before the client reads it.
 * So unless the client is known to have finished, close our side only and discard the rest.
 */
static void close_politely(struct conn *conn)
{
    int unread = 0;
    bool finished = conn->request.complete && !has_input(conn) &&
                    ioctl(conn->fd, FIONREAD, &unread) == 0 && unread == 0;

    if (finished || conn->eof || shutdown(conn->fd, SHUT_WR) < 0) {
        conn->state = CONN_DEAD;
        return;
    }
    request_reset(&conn->request);
    drop_input(conn);
    conn->state = CONN_LINGER;
    mark_idle(conn);
}

/* Each step returns whether it got anywhere. */
static bool step_parse(struct conn *conn)
{
    struct error err;

    if (conn->parsed == conn->in.len) {
        /* The client ended in the middle of a request, or between two. */
        if (conn->eof && !conn->out.len)
            conn->state = CONN_DEAD;
        return false;
    }
    /* A request on its way in is the last to make room for a newcomer. */
    if (!conn->request.head_wire_bytes)
        mark_idle(conn);
    if (parser_feed(conn, &err) < 0) {
        conn_refuse(conn, &err);
    } else if (conn->state == CONN_HEAD && conn->request.head_complete) {
        conn->state = CONN_BODY;
        conn->served = true;
        list_append(&conn->server->busy, &conn->node);
        conn->server->service.on_request(conn->server->service.arg, &conn->request);
    }
    return true;
}

static bool step_body(struct conn *conn)
{
    struct http_request *request = &conn->request;
    const struct http_handler *handler = request->handler;
    size_t len = conn->body_end - conn->body_start;
    struct error err;

    if (request->body_paused)
        return false;
    if (len) {
        const char *data = conn->in.data + conn->body_start;
        size_t taken = len;
        if (request->on_collected && request_collect(request, data, len, &err) < 0)
            conn_refuse(conn, &err);
        else if (handler && handler->on_body)
            taken = handler->on_body(request->handler_arg, data, len);
        conn->body_start += taken;
        request->body_paused = taken < len;
        return true;
    }
    if (!request->complete)
        return step_parse(conn);
    conn->state = CONN_READ;
    if (request->on_collected)
        request_deliver_collected(request);
    else if (handler && handler->on_body_end)
        handler->on_body_end(request->handler_arg);
    return true;
}

static bool step_upgraded(struct conn *conn)
{
    struct http_request *request = &conn->request;
    size_t len = conn->in.len - conn->parsed;

    if (request->body_paused || request->complete || (!len && !conn->eof))
        return false;
    if (!len) {
        request->complete = true;
        request->handler->on_body_end(request->handler_arg);
        return true;
    }
    size_t taken =
        request->handler->on_body(request->handler_arg, conn->in.data + conn->parsed, len);
    conn->parsed += taken;
    request->body_paused = taken < len;
    return true;
}

/* A cut-off reply that has neither a length nor chunks: only a reset can tell the client. */
static bool would_pass_for_whole(const struct conn *conn)
{
    const struct http_request *request = &conn->request;

    return request->old_version && !request->has_length &&
           (request->reply == REPLY_STREAMING || request->aborted || conn->out.len);
}

static bool step(struct conn *conn)
{
    struct http_request *request = &conn->request;

    if (conn->state == CONN_DEAD)
        return false;
    if (request->reply == REPLY_ENDED) {
        request_release(request);
        if (request->close_after || conn->server->draining) {
            if (!conn->out.len && would_pass_for_whole(conn))
                conn->state = CONN_DEAD;
            else if (!conn->out.len)
                close_politely(conn);
            else if (!request->complete)
                drop_input(conn); /* a client may not read until it has sent everything */
            return false;
        }
        if (conn->state == CONN_READ && !conn->out.len) {
            await_request(conn);
            return true;
        }
    }
    if (conn->state == CONN_HEAD)
        return step_parse(conn);
    if (conn->state == CONN_UPGRADED)
        return step_upgraded(conn);
    return conn->state == CONN_BODY && step_body(conn);
}

static enum conn_timer timer_needed(const struct conn *conn, bool reading)
{
    const struct http_request *request = &conn->request;
    bool may_rest = request->handler && request->handler->body_may_rest && !conn->server->draining;

    if (conn->state == CONN_LINGER)
        return TIMER_LINGER;
    if (request->reply == REPLY_ENDED && conn->out.len)
        return TIMER_NONE;
    if (conn->state == CONN_HEAD)
        return request->head_wire_bytes || !conn->served ? TIMER_HEAD : TIMER_NONE;
    if (!reading)
        return TIMER_WATCH;
    return conn->state == CONN_BODY && !request->body_paused && !may_rest ? TIMER_BODY : TIMER_NONE;
}

static void arm_timer(struct conn *conn, enum conn_timer kind)
{
    const struct http_limits *limits = &conn->server->limits;

    if (kind == conn->timer_kind)
        return;
    conn->timer_kind = kind;
    conn->half_closed_ticks = 0;
    if (kind == TIMER_NONE)
        (void)event_del(conn->timer);
    else if (kind == TIMER_HEAD)
        timer_after(conn->timer, limits->header_timeout_ms);
    else if (kind == TIMER_BODY)
        timer_after(conn->timer, limits->stall_timeout_ms);
    else if (kind == TIMER_LINGER)
        timer_after(conn->timer, LINGER_QUIET_MS);
    else
        timer_after(conn->timer, conn->eof ? 0 : WATCH_FIRST_MS);
}

/*
 * A client without TCP_NODELAY holds the rest of its request until the first part is acknowledged,
 * which the kernel would put off for 40 ms in the hope of a reply.
 */
static void acknowledge_now(const struct conn *conn)
{
    int on = 1;

    (void)setsockopt(conn->fd, IPPROTO_TCP, TCP_QUICKACK, &on, sizeof on);
}

/* Fails if there is no room to watch the socket. */
static int await_events(struct conn *conn)
{
    /* Reading goes on while a handler works, because that is how a disconnect shows. */
    bool reading = !conn->eof && !has_input(conn);

    if (!reading)
        (void)event_del(conn->readable);
    else if (event_add(conn->readable, NULL) < 0)
        return -1;
    arm_timer(conn, timer_needed(conn, reading));
    if (reading && conn->request.head_wire_bytes && !conn->request.complete &&
        !conn->request.upgraded)
        acknowledge_now(conn);

    if (!conn->out.len && !conn->request.wants_writable) {
        (void)event_del(conn->writable);
        conn->progress_ms = 0;
    } else if (!event_pending(conn->writable, EV_WRITE, NULL)) {
        conn->progress_ms = clock_now_ms();
        conn->unsent_in_kernel = -1;
        return event_await(conn->writable, conn->server->limits.stall_timeout_ms / 16 + 1);
    }
    return 0;
}

static void run(struct conn *conn)
{
    while (step(conn))
        ;
    if (conn->state == CONN_DEAD || await_events(conn) < 0)
        conn_free(conn);
    else
        (void)event_del(conn->wake);
}

static void on_wake(int fd, short what, void *arg)
{
    (void)fd;
    (void)what;
    run(arg);
}

static void on_readable(int fd, short what, void *arg)
{
    struct conn *conn = arg;
    /* Most upgraded connections carry keystrokes, and get no large buffer until they fill one. */
    bool bulk = conn->state == CONN_BODY || conn->state == CONN_LINGER ||
                (conn->state == CONN_UPGRADED && conn->in.len >= HEAD_READ_BYTES);
    size_t size = bulk ? BODY_READ_BYTES : HEAD_READ_BYTES;
    (void)what;

    if (conn->state == CONN_BODY && !conn->request.chunked)
        size = min_of(size, conn->request.content_length + HEAD_READ_BYTES);
    drop_input(conn);
    if (conn->state == CONN_UPGRADED)
        buf_reset(&conn->in, size);
    char *to = buf_reserve(&conn->in, size);
    ssize_t got = to ? recv(fd, to, size, 0) : -1;
    if (got < 0 && to && (errno == EAGAIN || errno == EINTR))
        return;

    conn->eof = got == 0;
    if (got < 0 || (conn->state == CONN_LINGER &&
                    (conn->eof || clock_now_ms() - conn->since_ms > LINGER_TOTAL_MS)))
        conn->state = CONN_DEAD;
    else if (conn->state != CONN_LINGER)
        conn->in.len = (size_t)got;
    if (bulk)
        arm_timer(conn, TIMER_NONE); /* progress starts the wait anew */
    run(conn);
}

/*
 * The socket turns writable only when a good part of its buffer is free, which a slow reader may
 * take minutes to achieve. So progress is judged by what the kernel still holds.
 */
static void check_stall(struct conn *conn)
{
    uint64_t now = clock_now_ms();
    int unsent = 0;

    (void)ioctl(conn->fd, SIOCOUTQ, &unsent);
    if (unsent != conn->unsent_in_kernel)
        conn->progress_ms = now;
    conn->unsent_in_kernel = unsent;
    if (now - conn->progress_ms < conn->server->limits.stall_timeout_ms)
        return;
    log_event("http.reader_dropped", "stalled_ms=%" PRIu64, now - conn->progress_ms);
    close_with_reset(conn);
}

static void on_writable(int fd, short what, void *arg)
{
    struct conn *conn = arg;
    struct http_request *request = &conn->request;
    (void)fd;

    if (what & EV_WRITE) {
        conn->unsent_in_kernel = -1;
        reply_flush(conn);
    } else {
        check_stall(conn);
    }
    if ((what & EV_WRITE) && !conn->out.len) {
        request->wants_writable = false;
        if (http_open(request) && request->handler && request->handler->on_writable)
            request->handler->on_writable(request->handler_arg);
    }
    run(conn);
}

static short poll_peer(const struct conn *conn)
{
    struct pollfd peer = {.fd = conn->fd, .events = POLLRDHUP};

    /* gVisor never reports the end of file here. */
    return (short)((poll(&peer, 1, 0) > 0 ? peer.revents : 0) | (conn->eof ? POLLRDHUP : 0));
}

/*
 * Looks for a disconnect while the socket cannot be read. End of file alone is not one: the client
 * may have closed only its sending side. A probe tells the two apart, since a client that has left
 * answers it with a reset. libevent's EV_CLOSED cannot replace the timer: it spins on that reset.
 */
static void watch_peer(struct conn *conn)
{
    uint64_t pause_ms = WATCH_SLOWEST_MS;

    if (poll_peer(conn) == POLLRDHUP) {
        /* There are only a few probes, so they thin out. */
        unsigned tick = conn->half_closed_ticks++;
        if ((tick & (tick - 1)) == 0 && !reply_probe(conn))
            conn->state = CONN_DEAD;
        pause_ms = min_of(WATCH_FIRST_MS << min_of(tick, 8), WATCH_SLOWEST_MS);
    }
    if (poll_peer(conn) & (POLLERR | POLLHUP))
        conn->state = CONN_DEAD;
    timer_after(conn->timer, pause_ms);
}

static void on_timer(int fd, short what, void *arg)
{
    struct conn *conn = arg;
    const struct http_limits *limits = &conn->server->limits;
    struct error err;
    (void)fd;
    (void)what;

    if (conn->timer_kind == TIMER_WATCH) {
        watch_peer(conn);
    } else if (conn->timer_kind == TIMER_BODY) {
        error_record(&err, ERROR_TIMEOUT,
                     "the request body stalled for %" PRIu64 " ms (--stall-timeout-ms)",
                     limits->stall_timeout_ms);
        conn_refuse(conn, &err);
    } else if (conn->timer_kind == TIMER_HEAD && conn->request.head_wire_bytes) {
        error_record(&err, ERROR_TIMEOUT,
                     "the request header took more than %" PRIu64 " ms (--header-timeout-ms)",
                     limits->header_timeout_ms);
        conn_refuse(conn, &err);
    } else {
        conn->state = CONN_DEAD;
    }
    run(conn);
}

void conn_open(struct http_server *server, int fd, const struct address *peer,
               const struct error *refusal)
{
    struct conn *conn = calloc(1, sizeof *conn);

    if (!conn) {
        close_fd(&fd);
        return;
    }
    server->connections++;
    list_init(&conn->node);
    conn->server = server;
    conn->fd = fd;
    conn->loopback = address_is_loopback(&peer->any);
    if (peer->any.sa_family != AF_UNIX)
        (void)address_host(peer, conn->peer);
    conn->readable = event_new(server->base, fd, EV_READ | EV_PERSIST, on_readable, conn);
    conn->writable = event_new(server->base, fd, EV_WRITE | EV_PERSIST, on_writable, conn);
    conn->timer = evtimer_new(server->base, on_timer, conn);
    conn->wake = evtimer_new(server->base, on_wake, conn);
    if (!conn->readable || !conn->writable || !conn->timer || !conn->wake) {
        conn_free(conn);
        return;
    }
    await_request(conn);
    if (refusal)
        conn_refuse(conn, refusal);
    run(conn);
}

void conn_free(struct conn *conn)
{
    if (would_pass_for_whole(conn))
        close_with_reset(conn);
    conn->state = CONN_DEAD;
    request_release(&conn->request);
    request_reset(&conn->request);
    buf_done(&conn->request.head);
    buf_done(&conn->request.reply_headers);
    event_drop(&conn->readable);
    event_drop(&conn->writable);
    event_drop(&conn->timer);
    event_drop(&conn->wake);
    close_fd(&conn->fd);
    buf_done(&conn->in);
    buf_done(&conn->out);
    conn->server->reply_bytes -= conn->charged_bytes;
    conn->server->connections--;
    list_remove(&conn->node);
    free(conn);
}
