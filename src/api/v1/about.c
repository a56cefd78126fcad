/* The routes that describe the daemon. They need no token. */
#include "execd/api/v1/v1.h"
#include "execd/base/embed.h"
#include "internal.h"

EMBED(crib, "src/api/v1/crib.txt")
EMBED(openapi, "src/api/v1/openapi.json")

struct bytes v1_openapi(void)
{
    return openapi();
}

static int reply(struct call *call, const char *content_type, struct bytes body)
{
    http_start(call->request, 200, content_type);
    http_end(call->request, &(struct buf){.data = (char *)body.data, .len = body.len});
    return 0;
}

static int handle_crib(struct call *call, const void *args, struct error *err)
{
    (void)args;
    (void)err;
    return reply(call, "text/plain; charset=utf-8", crib());
}

static int handle_openapi(struct call *call, const void *args, struct error *err)
{
    (void)args;
    (void)err;
    return reply(call, "application/json", v1_openapi());
}

static int handle_ping(struct call *call, const void *args, struct error *err)
{
    (void)args;
    (void)err;
    call_reply_empty(call, 200);
    return 0;
}

const struct route route_crib = {"GET", "/", .handle = handle_crib, .open = true};
const struct route route_openapi = {"GET", "/v1/openapi.json", .handle = handle_openapi,
                                    .open = true};
const struct route route_ping = {"GET", "/ping", .handle = handle_ping, .open = true,
                                 .quiet = true};
