/* What of a request's head, and of a reply's, crosses the proxy. */
#pragma once

#include "execd/api/proxy.h"
#include "execd/http/client.h"

struct proxy_route {
    uint16_t port;
    size_t prefix_len; /* of the request's path */
    bool as_localhost;
};

/* 1 for a path under one of the two patterns, and 0 for any other. */
int proxy_route_parse(const char *path, struct proxy_route *route, struct error *err);
/* The protocols that the client asks to change to, or NULL. */
const char *proxy_upgrade_wanted(const struct http_request *request);
/* The target ends in NUL. */
void proxy_write_request(const struct call *call, const struct proxy_route *route,
                         struct buf *target, struct buf *headers);
/* Sends a 1xx or a 101, or prepares any other head. */
void proxy_pass_reply(struct http_request *request, const struct reply_head *head);
