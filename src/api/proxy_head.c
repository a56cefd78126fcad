#include "proxy_head.h"

#include <stdio.h>
#include <strings.h>

#include "execd/api/port_finder.h"

int proxy_route_parse(const char *path, struct proxy_route *route, struct error *err)
{
    struct url_captures parts;

    route->as_localhost = url_match(PROXY_LOCALHOST_PATTERN, path, &parts);
    if (!route->as_localhost && !url_match(PROXY_PATTERN, path, &parts))
        return 0;
    route->prefix_len = (size_t)(parts.items[1].data - path);
    return port_parse(parts.items[0], &route->port, err) < 0 ? -1 : 1;
}

void proxy_unwrap(const struct api *api, struct http_request *request)
{
    struct proxy_route route;
    struct error ignored;

    while (proxy_route_parse(http_path(request), &route, &ignored) > 0 &&
           ports_is_own(api->ports, route.port))
        http_skip_path(request, route.prefix_len);
}

static bool is_named(const char *name, const char *wanted)
{
    return (*name | 0x20) == (*wanted | 0x20) && strcasecmp(name, wanted) == 0;
}

/* What the Connection headers name. No real head comes near the limit, which bounds the work. */
struct hop_names {
    struct bytes items[32];
    size_t count;
};

/* These describe one connection, or where a body ends on it. Trailers are not passed on. */
static bool ends_here(const struct hop_names *hop, const char *name)
{
    static const char *const names[] = {
        "Connection",          "Content-Length",   "Keep-Alive", "Proxy-Authenticate",
        "Proxy-Authorization", "Proxy-Connection", "TE",         "Trailer",
        "Transfer-Encoding",   "Upgrade"};

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (is_named(name, names[i]))
            return true;
    }
    for (size_t i = 0; i < hop->count; i++) {
        if (strncasecmp(name, hop->items[i].data, hop->items[i].len) == 0 &&
            !name[hop->items[i].len])
            return true;
    }
    return false;
}

static struct hop_names hop_names_of(struct headers headers)
{
    struct header_items items = {headers, .name = "Connection"};
    struct hop_names hop = {0};

    while (hop.count < COUNT_OF(hop.items) && header_items_next(&items, &hop.items[hop.count]))
        hop.count++;
    return hop;
}

const char *proxy_upgrade_wanted(const struct http_request *request)
{
    const char *protocols = http_may_upgrade(request) ? http_header(request, "Upgrade") : NULL;

    /* It needs a header that ends here, and a server may always stay with HTTP/1.1. */
    return protocols && !headers_list(http_headers(request), "Upgrade", "h2c") ? protocols : NULL;
}

static void write_forwarded_for(const struct http_request *request, struct buf *out)
{
    struct header_items earlier = {http_headers(request), .name = "X-Forwarded-For"};
    scoped_buf struct buf list = {0};

    for (struct bytes item; header_items_next(&earlier, &item);) {
        buf_add(&list, item.data, item.len);
        buf_add_string(&list, ", ");
    }
    buf_add_string(&list, http_peer(request) ? http_peer(request) : "127.0.0.1");
    header_write(out, "X-Forwarded-For", buf_string(&list) ? list.data : "");
    out->failed |= list.failed;
}

static void write_host(const struct http_request *request, const struct proxy_route *route,
                       struct buf *out)
{
    const char *host = http_host(request);
    char text[64];

    (void)snprintf(text, sizeof text, "localhost:%u", route->port);
    header_write(out, "Host", host && !route->as_localhost ? host : text);
    if (!route->as_localhost)
        return;
    if (host)
        header_write(out, "X-Forwarded-Host", host);
    (void)snprintf(text, sizeof text, "/v1/ports/%u/http", route->port);
    header_write(out, "X-Forwarded-Prefix", text);
}

static bool is_rewritten(const struct proxy_route *route, const char *name)
{
    /* The daemon answers Expect itself, once it has connected. */
    return is_named(name, "Host") || is_named(name, "Expect") ||
           is_named(name, "X-Forwarded-For") ||
           (route->as_localhost &&
            (is_named(name, "X-Forwarded-Host") || is_named(name, "X-Forwarded-Prefix")));
}

void proxy_write_request(const struct call *call, const struct proxy_route *route,
                         struct buf *target, struct buf *headers)
{
    const struct http_request *request = call->request;
    const char *path = http_path(request) + route->prefix_len,
               *upgrade = proxy_upgrade_wanted(request);
    struct headers rest = http_headers(request);
    struct hop_names hop = hop_names_of(rest);

    buf_add_string(target, *path ? path : "/");
    if (http_has_query(request)) {
        buf_add_char(target, '?');
        buf_add_string(target, http_query(request));
    }
    buf_add_char(target, '\0');

    write_host(request, route, headers);
    for (const char *name, *value; headers_next(&rest, &name, &value);) {
        if (!ends_here(&hop, name) && !is_rewritten(route, name) &&
            !access_is_token(&call->api->access, name, value))
            header_write(headers, name, value);
    }
    write_forwarded_for(request, headers);
    if (!http_header(request, "X-Forwarded-Proto"))
        header_write(headers, "X-Forwarded-Proto", "http");
    if (upgrade) {
        header_write(headers, "Connection", "Upgrade");
        header_write(headers, "Upgrade", upgrade);
    }
}

void proxy_pass_reply(struct http_request *request, const struct reply_head *head)
{
    struct headers rest = head->headers;
    struct hop_names hop = hop_names_of(rest);
    bool interim = head->status < 200 && head->status != 101;
    scoped_buf struct buf lines = {0};

    /* The service has its own rule for pages, and two would be none. */
    if (!interim && headers_find(rest, "Access-Control-Allow-Origin"))
        http_clear_headers(request);
    for (const char *name, *value; headers_next(&rest, &name, &value);) {
        if (ends_here(&hop, name))
            continue;
        if (interim)
            header_write(&lines, name, value);
        else
            http_add_header(request, name, value);
    }
    if (interim) {
        http_inform(request, head->status, head->reason, &lines);
        return;
    }
    http_start_relayed(request, head->status, head->reason);
    if (head->status == 101) {
        const char *protocol = headers_find(head->headers, "Upgrade");
        http_upgrade(request, protocol ? protocol : proxy_upgrade_wanted(request));
    } else if (head->length != BODY_CHUNKED) {
        http_set_length(request, head->length);
    } else if (!head->has_body && head->status != 204 && head->status != 304) {
        /* For HEAD: ending at once would claim a length of 0. */
        http_write(request, NULL);
    }
}
