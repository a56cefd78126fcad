/* Accepts connections and keeps their number within the limit. */
#include <event2/event.h>
#include <event2/listener.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>

#include "conn.h"
#include "execd/base/address.h"
#include "execd/base/clock.h"
#include "execd/base/log.h"

/* Connections past the limit that may stay just long enough to be told so. */
#define MAX_REFUSALS 64
/* A connection that has been idle for less is likely to have a request on its way. */
#define EVICT_AFTER_MS 1000
#define ACCEPT_PAUSE_MS 50
#define DRAIN_STALL_MS 2000

struct listener {
    struct list node;
    struct evconnlistener *acceptor;
};

static bool evict_idle(struct http_server *server)
{
    if (list_empty(&server->idle))
        return false;
    struct conn *oldest = container_of(server->idle.next, struct conn, node);
    if (clock_now_ms() - oldest->since_ms < EVICT_AFTER_MS)
        return false;
    conn_free(oldest);
    return true;
}

static void on_accept(struct evconnlistener *acceptor, int fd, struct sockaddr *peer, int len,
                      void *arg)
{
    struct http_server *server = arg;
    uint64_t limit = server->limits.max_connections;
    struct error refusal;
    struct address address = {0};
    (void)acceptor;

    memcpy(&address.local, peer, min_of((size_t)len, sizeof address.local));
    server->starved = false;
    bool full = server->connections >= limit && !evict_idle(server);
    if (full && server->connections >= limit + MAX_REFUSALS) {
        close_fd(&fd);
        return;
    }
    if (full)
        error_record(&refusal, ERROR_BUSY,
                     "too many connections: the limit is %" PRIu64 " (--max-connections)", limit);
    conn_open(server, fd, &address, full ? &refusal : NULL);
}

static void set_accepting(struct http_server *server, bool accepting)
{
    list_each (node, &server->listeners) {
        struct evconnlistener *acceptor = container_of(node, struct listener, node)->acceptor;
        if (!accepting)
            (void)evconnlistener_disable(acceptor);
        else if (evconnlistener_enable(acceptor) < 0)
            timer_after(server->resume_accepting, ACCEPT_PAUSE_MS);
    }
}

/* Out of descriptors, the listener stays readable: without a pause the loop would spin. */
static void on_accept_error(struct evconnlistener *acceptor, void *arg)
{
    struct http_server *server = arg;
    (void)acceptor;

    if (!server->starved)
        log_event("http.accept_failed", "cause=\"%s\"", strerror(errno));
    server->starved = true;
    (void)evict_idle(server);
    set_accepting(server, false);
    timer_after(server->resume_accepting, ACCEPT_PAUSE_MS);
}

static void on_resume_accepting(int fd, short what, void *arg)
{
    (void)fd;
    (void)what;
    set_accepting(arg, true);
}

struct http_server *http_server_new(struct event_base *base, const struct http_limits *limits,
                                    const struct http_service *service)
{
    struct http_server *server = calloc(1, sizeof *server);

    if (!server)
        return NULL;
    server->base = base;
    server->limits = *limits;
    server->service = *service;
    list_init(&server->listeners);
    list_init(&server->idle);
    list_init(&server->busy);
    server->resume_accepting = evtimer_new(base, on_resume_accepting, server);
    if (!server->resume_accepting) {
        free(server);
        return NULL;
    }
    return server;
}

/* Accepted sockets inherit these. They do not apply to a Unix socket, where they fail. */
static void tune_tcp(int fd)
{
    static const int options[][3] = {
        {IPPROTO_TCP, TCP_NODELAY, 1},
        /* Finds a peer that vanished without a word, at no cost to the loop. */
        {SOL_SOCKET, SO_KEEPALIVE, 1},
        {IPPROTO_TCP, TCP_KEEPIDLE, 60},
        {IPPROTO_TCP, TCP_KEEPINTVL, 10},
        {IPPROTO_TCP, TCP_KEEPCNT, 6},
    };

    for (size_t i = 0; i < COUNT_OF(options); i++)
        (void)setsockopt(fd, options[i][0], options[i][1], &options[i][2], sizeof(int));
}

int http_server_adopt(struct http_server *server, int fd, struct error *err)
{
    struct listener *listener = calloc(1, sizeof *listener);

    tune_tcp(fd);
    if (listener)
        listener->acceptor = evconnlistener_new(
            server->base, on_accept, server, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0, fd);
    if (!listener || !listener->acceptor) {
        free(listener);
        close_fd(&fd);
        return error_no_memory(err);
    }
    evconnlistener_set_error_cb(listener->acceptor, on_accept_error);
    list_init(&listener->node);
    list_append(&server->listeners, &listener->node);
    return 0;
}

void http_server_drain(struct http_server *server)
{
    server->draining = true;
    list_each (node, &server->listeners) {
        struct listener *listener = container_of(node, struct listener, node);
        evconnlistener_free(listener->acceptor);
        free(listener);
    }
    list_init(&server->listeners);
    list_each (node, &server->idle)
        conn_free(container_of(node, struct conn, node));
    server->limits.stall_timeout_ms = min_of(server->limits.stall_timeout_ms, DRAIN_STALL_MS);
    list_each (node, &server->busy) {
        struct conn *conn = container_of(node, struct conn, node);
        conn_restart_timers(conn);
        http_want_writable(&conn->request);
        conn_wake(conn);
    }
}

void http_close_others(struct http_request *request)
{
    struct conn *own = conn_of(request);
    const struct list *lists[] = {&own->server->idle, &own->server->busy};

    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        list_each (node, lists[i]) {
            if (node != &own->node)
                conn_kill(container_of(node, struct conn, node));
        }
    }
}

bool http_server_idle(const struct http_server *server)
{
    return list_empty(&server->busy);
}

void http_server_free(struct http_server *server)
{
    if (!server)
        return;
    http_server_drain(server);
    list_each (node, &server->busy)
        conn_free(container_of(node, struct conn, node));
    event_drop(&server->resume_accepting);
    free(server);
}
