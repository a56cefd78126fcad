/*
 * Whether a port is ready. The kernel announces no new listener, so the tables are read again and
 * again. Connecting instead would use up a server that takes one connection.
 */
#include <stdio.h>
#include <string.h>

#include "execd/api/port_finder.h"
#include "execd/api/port_list.h"
#include "execd/base/clock.h"
#include "execd/base/codec.h"
#include "execd/base/json_writer.h"
#include "execd/http/client.h"
#include "internal.h"

#define LOOK_MS 8
/* Where a look is slow, the waiting takes no more than this share of the time. */
#define REST_PER_LOOK 3
#define PROBE_PAUSE_MS 50
/* Each later probe may take twice as long as one that got no answer. */
#define FIRST_PROBE_MS 2000

enum protocol {
    PROTOCOL_TCP,
    PROTOCOL_UDP,
};

struct wait_query {
    uint64_t wait_ms, protocol;
    const char *http_path, *process_id;
};

struct port_wait {
    struct follower follower;
    struct port_query query;
    bool udp, waits;
    struct buf target; /* of the probe, if there is to be one */
    enum {
        WAIT_RESTING,
        WAIT_LOOKING,
        WAIT_PROBING,
        WAIT_READY,
    } state;
    uint64_t deadline_ms, look_at_ms, probe_ms;
    struct port_listener listener;
    struct exchange *probe;
    struct error lack; /* why it is not ready; empty before the first look */
};

static void rest(struct port_wait *wait, uint64_t pause_ms)
{
    wait->state = WAIT_RESTING;
    wait->look_at_ms = clock_now_ms() + pause_ms;
    if (!wait->waits)
        wait->deadline_ms = 0;
}

static void on_probe_head(void *arg, const struct reply_head *head)
{
    struct port_wait *wait = arg;

    if (head->status < 200)
        return;
    exchange_pause(wait->probe, true);
    error_record(&wait->lack, ERROR_BAD_GATEWAY, "http_path has status %d", head->status);
    rest(wait, PROBE_PAUSE_MS);
    if (head->status < 500)
        wait->state = WAIT_READY;
    /* From the loop, since a step may free the probe. */
    http_want_writable(wait->follower.call.request);
}

static void on_probe_body(void *arg, const char *data, size_t len)
{
    (void)arg;
    (void)data;
    (void)len;
}

static void on_probe_writable(void *arg)
{
    (void)arg;
}

static void on_probe_end(void *arg, const struct error *cause)
{
    struct port_wait *wait = arg;

    if (wait->state != WAIT_PROBING)
        return;
    error_record(&wait->lack, ERROR_BAD_GATEWAY, "http_path failed: %.400s", cause->message);
    rest(wait, PROBE_PAUSE_MS);
    follower_step(&wait->follower);
}

static int probe(struct port_wait *wait, struct error *err)
{
    static const struct exchange_handler handler = {on_probe_head, on_probe_body, on_probe_writable,
                                                    on_probe_end};
    struct buf *headers = call_buffer(&wait->follower.call);
    struct exchange_request request = {
        &wait->listener.dial, "GET", wait->target.data, headers, BODY_NONE, .closes = true};
    char host[32];

    (void)snprintf(host, sizeof host, "localhost:%u", wait->query.port);
    header_write(headers, "Host", host);
    header_write(headers, "Connection", "close");
    error_record(&wait->lack, ERROR_BAD_GATEWAY, "http_path has not answered yet");
    wait->state = WAIT_PROBING;
    wait->look_at_ms = clock_now_ms() + wait->probe_ms;
    return exchange_start(wait->follower.call.api->client, &request, &handler, wait, &wait->probe,
                          err);
}

/* NULL if it will do. */
static const char *fault_of(const struct port_wait *wait, const struct port_listener *listener)
{
    const struct process_record *record = wait->follower.record;

    if (record && strcmp(listener->process_id, record->id) != 0)
        return listener->pid ? "the listener is not in that process's tree"
                             : "the kernel does not show whose the listener is";
    return wait->target.len && !listener->dial.len ? "its address is not one of this machine's"
                                                   : NULL;
}

static void on_answer(struct port_query *query, const struct port_table *table,
                      const struct error *cause)
{
    struct port_wait *wait = container_of(query, struct port_wait, query);
    const char *fault = "nothing listens on it";
    struct error err;

    for (size_t i = 0; table && fault && i < table->count; i++) {
        const struct port_listener *listener = &table->items[i];
        if (address_port(&listener->address) == query->port && listener->udp == wait->udp &&
            !(fault = fault_of(wait, listener)))
            wait->listener = *listener;
    }
    if (fault) {
        error_record(&wait->lack, ERROR_BAD_GATEWAY, "%s", fault);
        rest(wait, max_of(LOOK_MS, table ? table->took_ms * REST_PER_LOOK : 0));
    } else if (!wait->target.len) {
        wait->state = WAIT_READY;
    } else if (probe(wait, &err) < 0) {
        cause = &err;
    }
    if (cause)
        call_fail(&wait->follower.call, cause);
    follower_step(&wait->follower);
}

static void reply(struct port_wait *wait)
{
    struct buf *out = call_buffer(&wait->follower.call);

    json_open(out, NULL, '{');
    json_bool(out, "ready", wait->state == WAIT_READY);
    if (wait->state == WAIT_READY)
        port_listener_write(out, &wait->listener);
    else
        http_add_header(wait->follower.call.request, "Execd-Not-Ready", wait->lack.message);
    json_close(out, '}');
    call_reply_json(&wait->follower.call, 200, out);
}

static int step(struct follower *follower, struct error *err)
{
    struct port_wait *wait = container_of(follower, struct port_wait, follower);

    if (follower->record && !follower->record->tree_alive)
        return error_set(err, ERROR_CONFLICT, "process %s has ended, and all that it started",
                         follower->record->id);
    if (wait->state == WAIT_READY ||
        (*wait->lack.message &&
         (follower_due(follower, wait->deadline_ms) || http_draining(follower->call.request)))) {
        reply(wait);
        return 0;
    }
    if (wait->state == WAIT_PROBING && follower_due(follower, wait->look_at_ms)) {
        wait->probe_ms *= 2;
        wait->state = WAIT_RESTING;
    }
    if (wait->state != WAIT_RESTING)
        return 0;
    exchange_free(wait->probe);
    wait->probe = NULL;
    if (!follower_due(follower, wait->look_at_ms))
        return 0;
    wait->state = WAIT_LOOKING;
    return ports_ask(follower->call.api->ports, &wait->query, err);
}

static void done(struct follower *follower)
{
    struct port_wait *wait = container_of(follower, struct port_wait, follower);

    ports_cancel(&wait->query);
    exchange_free(wait->probe);
    buf_done(&wait->target);
}

static int set_target(struct port_wait *wait, const char *path, struct error *err)
{
    if (*path != '/' || wait->udp)
        return error_invalid(err, "http_path must start with /, and needs TCP");
    for (const unsigned char *at = (const unsigned char *)path; *at; at++) {
        char escape[4] = "%";
        hex_encode(escape + 1, at, 1);
        if (*at > ' ' && *at < 0x7F)
            buf_add(&wait->target, at, 1);
        else
            buf_add_string(&wait->target, escape);
    }
    return buf_string(&wait->target) ? 0 : error_no_memory(err);
}

static int handle_wait(struct call *call, const void *args, struct error *err)
{
    static const struct follower_kind kind = {sizeof(struct port_wait), step, .done = done};
    const struct wait_query *query = args;
    struct port_wait *wait = follower_new(call, &kind, err);

    if (!wait)
        return -1;
    wait->query = (struct port_query){.owners = true, .on_answer = on_answer};
    wait->udp = query->protocol == PROTOCOL_UDP;
    wait->waits = query->wait_ms;
    wait->probe_ms = FIRST_PROBE_MS;
    wait->deadline_ms = clock_now_ms() + (wait->waits ? query->wait_ms : FIRST_PROBE_MS);
    if (port_parse((struct bytes){call->params[0], strlen(call->params[0])}, &wait->query.port,
                   err) < 0 ||
        (query->http_path && set_target(wait, query->http_path, err) < 0))
        return -1;
    if (query->process_id) {
        struct process *process = supervisor_find(call->api->supervisor, query->process_id);
        if (!process)
            return error_set(err, ERROR_NOT_FOUND, "no process %.100s", query->process_id);
        follower_watch(&wait->follower, process);
    }
    follower_step(&wait->follower);
    return 0;
}

static const char *const protocols[] = {"tcp", "udp", NULL};

static const struct field wait_fields[] = {
    FIELD("wait_ms", UINT, struct wait_query, wait_ms),
    FIELD("protocol", CHOICE, struct wait_query, protocol, .choices = protocols),
    FIELD("http_path", STRING, struct wait_query, http_path),
    FIELD("process_id", STRING, struct wait_query, process_id),
    {0},
};

const struct route route_wait_port = {"GET", "/v1/ports/{port}", handle_wait,
                                      sizeof(struct wait_query), .query = wait_fields};
