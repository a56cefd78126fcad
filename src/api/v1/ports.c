/* The list of listeners, and the proxy's routes. */
#include "execd/api/port_list.h"
#include "execd/api/proxy.h"
#include "internal.h"

struct listing {
    struct call call;
    struct port_query query;
};

static void on_answer(struct port_query *query, const struct port_table *table,
                      const struct error *err)
{
    struct call *call = &container_of(query, struct listing, query)->call;
    struct buf *out = call_buffer(call);

    if (err) {
        call_fail(call, err);
        return;
    }
    port_table_write(out, table);
    call_reply_json(call, 200, out);
}

static void on_release(void *arg, bool answered)
{
    struct listing *listing = arg;
    (void)answered;

    ports_cancel(&listing->query);
    free(listing);
}

static int handle_list(struct call *call, const void *args, struct error *err)
{
    static const struct http_handler handler = {.on_release = on_release};
    struct listing *listing = malloc(sizeof *listing);
    (void)args;

    if (!listing)
        return error_no_memory(err);
    *listing = (struct listing){call_keep(call), {.owners = true, .on_answer = on_answer}};
    http_attach(call->request, &handler, listing);
    return ports_ask(call->api->ports, &listing->query, err);
}

const struct route route_list_ports = {"GET", "/v1/ports", .handle = handle_list};
const struct route route_proxy = {ANY_METHOD, PROXY_PATTERN, .handle = proxy_serve};
const struct route route_proxy_localhost = {ANY_METHOD, PROXY_LOCALHOST_PATTERN,
                                            .handle = proxy_serve};
const struct route route_proxy_no_port = {ANY_METHOD, "/proxy/{path}", .handle = proxy_serve};
