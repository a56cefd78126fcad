#include "link_pool.h"

#include <event2/event.h>
#include <string.h>

#include "execd/base/clock.h"

struct resting {
    struct list node;
    struct http_client *client;
    struct address address;
    struct link *link;
    struct event *timer;
};

/* Returns its link. */
static struct link *wake(struct resting *resting)
{
    struct link *link = resting->link;

    resting->client->idle_count--;
    list_remove(&resting->node);
    event_drop(&resting->timer);
    free(resting);
    return link;
}

static void on_timer(int fd, short what, void *arg)
{
    (void)fd;
    (void)what;
    link_free(wake(arg));
}

static void on_data(void *arg, char *data, size_t len)
{
    (void)data;
    (void)len;
    link_free(wake(arg));
}

static void on_end(void *arg, const struct error *err)
{
    (void)err;
    link_free(wake(arg));
}

void link_pool_put(struct http_client *client, const struct address *address, struct link *link)
{
    /* It has nothing left to write. */
    static const struct link_handler handler = {.on_data = on_data, .on_end = on_end};
    struct resting *resting = malloc(sizeof *resting);
    struct event *timer = resting ? evtimer_new(client->base, on_timer, resting) : NULL;

    if (!timer) {
        free(resting);
        link_free(link);
        return;
    }
    if (client->idle_count == CLIENT_MAX_IDLE)
        link_free(wake(container_of(client->idle.next, struct resting, node)));
    *resting =
        (struct resting){.client = client, .address = *address, .link = link, .timer = timer};
    list_init(&resting->node);
    list_append(&client->idle, &resting->node);
    client->idle_count++;
    link_hand_over(link, &handler, resting);
    timer_after(timer, CLIENT_IDLE_MS);
}

struct link *link_pool_take(struct http_client *client, const struct address *address, bool checked)
{
    for (struct list *node = client->idle.prev; node != &client->idle;) {
        struct resting *resting = container_of(node, struct resting, node);
        node = node->prev;
        if (resting->address.len != address->len ||
            memcmp(&resting->address, address, address->len) != 0)
            continue;
        struct link *link = wake(resting);
        if (!checked || link_quiet(link))
            return link;
        link_free(link);
    }
    return NULL;
}

struct http_client *http_client_new(struct event_base *base)
{
    struct http_client *client = calloc(1, sizeof *client);

    if (client) {
        client->base = base;
        list_init(&client->idle);
    }
    return client;
}

void http_client_free(struct http_client *client)
{
    if (!client)
        return;
    list_each (node, &client->idle)
        link_free(wake(container_of(node, struct resting, node)));
    free(client);
}
