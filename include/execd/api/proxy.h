/* Passes a request to a port of this machine, and its reply back. */
#pragma once

#include "execd/api/api.h"

#define PROXY_PATTERN "/proxy/{port}/{path}"
#define PROXY_LOCALHOST_PATTERN "/v1/ports/{port}/http/{path}"

/* Takes off each such prefix that names the daemon's own port. So nothing can loop. */
void proxy_unwrap(const struct api *api, struct http_request *request);
/* The handler of both routes. */
int proxy_serve(struct call *call, const void *args, struct error *err);
