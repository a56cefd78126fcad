/* A client's connections between two exchanges. */
#pragma once

#include "execd/base/list.h"
#include "execd/http/client.h"

struct http_client {
    struct event_base *base;
    struct list idle; /* longest rest first */
    size_t idle_count;
};

/* Takes the link, and frees it if it is not wanted in time. */
void link_pool_put(struct http_client *client, const struct address *address, struct link *link);
/* NULL if there is none. The caller hands it over to a handler of its own. Unless it is `checked`,
 * its peer may have closed it since the loop last looked. */
struct link *link_pool_take(struct http_client *client, const struct address *address,
                            bool checked);
