/* Each side is read only while the other has taken all that was written to it. */
#include "execd/api/port_finder.h"
#include "proxy_head.h"

/* The most that is kept for a service that has stopped reading. */
#define WRITE_BYTES (32 * KIB)

struct proxy {
    struct call call;
    struct proxy_route route;
    struct port_finder finder;
    struct exchange *exchange;
    bool connected, has_head;
};

static void fail(struct proxy *proxy, const struct error *err)
{
    /* The service's head is ready, so the reply can only be cut. */
    if (proxy->has_head)
        http_write(proxy->call.request, NULL);
    if (http_open(proxy->call.request))
        call_fail(&proxy->call, err);
}

static void on_head(void *arg, const struct reply_head *head)
{
    struct proxy *proxy = arg;

    if (head->status == 100)
        return;
    proxy->has_head = head->status >= 200 || head->status == 101;
    proxy_pass_reply(proxy->call.request, head);
}

static void on_reply_body(void *arg, const char *data, size_t len)
{
    struct proxy *proxy = arg;

    api_touch(proxy->call.api);
    http_write(proxy->call.request, &(struct buf){.data = (char *)data, .len = len});
    if (!http_writable(proxy->call.request))
        exchange_pause(proxy->exchange, true);
}

static void on_service_writable(void *arg)
{
    struct proxy *proxy = arg;

    proxy->connected = true;
    http_resume_body(proxy->call.request);
}

static void on_reply_end(void *arg, const struct error *cause)
{
    struct proxy *proxy = arg;
    struct error err;

    if (!cause)
        http_end(proxy->call.request, NULL);
    else if ((proxy->connected ? port_finder_blame(&proxy->finder, cause, &err)
                               : port_finder_retry(&proxy->finder, cause, &err)) < 0)
        fail(proxy, &err);
}

static int dial(struct proxy *proxy, struct error *err)
{
    static const struct exchange_handler handler = {on_head, on_reply_body, on_service_writable,
                                                    on_reply_end};
    const struct http_request *from = proxy->call.request;
    struct buf *headers = call_buffer(&proxy->call);
    scoped_buf struct buf target = {0};
    uint64_t length;

    exchange_free(proxy->exchange);
    proxy->exchange = NULL;
    proxy_write_request(&proxy->call, &proxy->route, &target, headers);
    struct exchange_request request = {&proxy->finder.address,
                                       http_method(from),
                                       target.data,
                                       headers,
                                       http_has_body(from, &length) ? length : BODY_NONE,
                                       .upgrades = proxy_upgrade_wanted(from) != NULL};
    if (target.failed)
        return error_no_memory(err);
    if (exchange_start(proxy->call.api->client, &request, &handler, proxy, &proxy->exchange, err) <
        0)
        return port_finder_blame(&proxy->finder, err, err);
    if (exchange_connected(proxy->exchange))
        on_service_writable(proxy);
    return 0;
}

static void on_found(struct port_finder *finder, const struct error *cause)
{
    struct proxy *proxy = container_of(finder, struct proxy, finder);
    struct error err;

    if (cause || dial(proxy, &err) < 0)
        fail(proxy, cause ? cause : &err);
}

static size_t on_request_body(void *arg, const char *data, size_t len)
{
    const struct proxy *proxy = arg;
    size_t taken = 0;

    api_touch(proxy->call.api);
    while (taken < len && exchange_writable(proxy->exchange)) {
        size_t part = min_of(len - taken, WRITE_BYTES);
        exchange_write(proxy->exchange, data + taken, part);
        taken += part;
    }
    return taken;
}

static void on_request_end(void *arg)
{
    exchange_finish(((struct proxy *)arg)->exchange);
}

static void on_client_writable(void *arg)
{
    struct proxy *proxy = arg;
    struct error err;

    if (http_draining(proxy->call.request)) {
        error_record(&err, ERROR_BAD_GATEWAY, "the daemon is shutting down");
        fail(proxy, &err);
    } else {
        exchange_pause(proxy->exchange, false);
    }
}

static void on_release(void *arg, bool answered)
{
    struct proxy *proxy = arg;
    (void)answered;

    port_finder_done(&proxy->finder);
    exchange_free(proxy->exchange);
    free(proxy);
}

int proxy_serve(struct call *call, const void *args, struct error *err)
{
    /* How long a request may take is for the service to say. */
    static const struct http_handler handler = {on_request_body, on_request_end, on_client_writable,
                                                on_release, .body_may_rest = true};
    struct proxy_route route;
    int parsed = proxy_route_parse(http_path(call->request), &route, err);
    (void)args;

    if (parsed <= 0)
        return parsed < 0 ? -1 : error_invalid(err, "name a port: /proxy/PORT/...");
    struct proxy *proxy = calloc(1, sizeof *proxy);
    if (!proxy)
        return error_no_memory(err);
    proxy->call = call_keep(call);
    proxy->route = route;
    port_finder_init(&proxy->finder, call->api->ports, route.port, on_found);
    /* Until it has connected, so that another address can be tried. */
    http_pause_body(call->request);
    http_attach(call->request, &handler, proxy);
    return dial(proxy, err);
}
