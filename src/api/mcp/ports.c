/* The tool that lists listeners. */
#include "clip.h"
#include "execd/api/port_list.h"
#include "execd/base/json_writer.h"
#include "internal.h"

struct port_args {
    uint64_t port;
};

struct listing {
    struct tool_follower base;
    struct port_query query;
};

static void on_answer(struct port_query *query, const struct port_table *table,
                      const struct error *err)
{
    struct call *call = &container_of(query, struct listing, query)->base.follower.call;
    struct clip clip = {0};

    if (err) {
        call_fail(call, err);
        return;
    }
    for (size_t i = 0; i < table->count; i++) {
        if (query->port && address_port(&table->items[i].address) != query->port)
            continue;
        struct buf *line = call_buffer(call);
        json_open(line, NULL, '{');
        port_listener_write(line, &table->items[i]);
        buf_add_string(line, "}\n");
        clip_add(&clip, line->data, line->len);
        clip.kept.failed |= line->failed;
    }
    struct buf *out = call_buffer(call);
    text_open(out, call->context, false);
    clip_write(&clip, out, "ask for one port", false);
    if (!clip.kept.len)
        text_note(out, "nothing listens");
    if (table->truncated && !query->port)
        text_note(out, "more ports listen than can be listed; ask for one port");
    text_send(call, out);
    clip_done(&clip);
}

/* The answer comes by its own callback. */
static int step(struct follower *follower, struct error *err)
{
    (void)follower;
    (void)err;
    return 0;
}

static void done(struct follower *follower)
{
    ports_cancel(&container_of(follower, struct listing, base.follower)->query);
}

static int handle_list(struct call *call, const void *args, struct error *err)
{
    static const struct follower_kind kind = {sizeof(struct listing), step, .done = done};
    struct listing *listing = tool_follower_new(call, &kind, err);

    if (!listing)
        return -1;
    listing->query = (struct port_query){(uint16_t)((const struct port_args *)args)->port,
                                         .owners = true, .on_answer = on_answer};
    return ports_ask(call->api->ports, &listing->query, err);
}

static const struct field fields[] = {
    FIELD("port", UINT, struct port_args, port, .min = 1, .max = UINT16_MAX),
    {0},
};

const struct tool tool_list_ports = {
    "list_ports",
    "List the TCP and UDP ports that listen in the sandbox, one JSON object a line. process_id is "
    "the id of the command that a listener came from. Use it to see whether a server is up.",
    handle_list,
    sizeof(struct port_args),
    fields,
    "Only this port.",
    .read_only = true};
