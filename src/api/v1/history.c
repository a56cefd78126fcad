/* The journal as a stream. */
#include <inttypes.h>

#include "execd/base/clock.h"
#include "execd/base/codec.h"
#include "execd/base/journal.h"
#include "execd/base/json_writer.h"
#include "internal.h"

struct history_query {
    uint64_t since, format;
    bool follow;
};

struct history {
    struct follower follower;
    struct history_query query;
    struct journal_watch watch;
    uint64_t stop, last_write_ms;
    struct buf *out;
};

static void open_event(struct history *history, const char *type, uint64_t seq)
{
    event_open_as(history->out, history->query.format, type, seq);
    json_uint(history->out, "seq", seq);
    history->query.since = seq;
}

static void mark_gap(struct history *history, uint64_t up_to)
{
    uint64_t missed = up_to - history->query.since;

    if (!missed)
        return;
    open_event(history, "gap", up_to);
    json_uint(history->out, "missed", missed);
    event_close_as(history->out, history->query.format);
}

static bool take(void *arg, uint64_t seq, const char *type, struct bytes members)
{
    struct history *history = arg;

    if (seq > history->stop)
        return false;
    mark_gap(history, seq - 1);
    open_event(history, type, seq);
    buf_add(history->out, members.data, members.len);
    event_close_as(history->out, history->query.format);
    return history->out->len < FOLLOWER_BATCH_BYTES;
}

static int step(struct follower *follower, struct error *err)
{
    struct history *history = container_of(follower, struct history, follower);
    struct http_request *request = follower->call.request;
    (void)err;

    for (size_t work = 0; follower_may_write(follower, work); work += history->out->len) {
        struct buf *out = history->out = call_buffer(&follower->call);
        if (history->query.follow)
            history->stop = journal_last_seq();
        journal_read(history->query.since, take, history);
        bool caught_up = out->len < FOLLOWER_BATCH_BYTES;
        if (caught_up)
            mark_gap(history, history->stop);
        if (!out->len && follower_due(follower, history->last_write_ms + PING_MS)) {
            event_open_as(out, history->query.format, "ping", NO_EVENT_ID);
            event_close_as(out, history->query.format);
        }
        if (out->len)
            history->last_write_ms = clock_now_ms();
        bool last = caught_up && (!history->query.follow || http_draining(request));
        (last ? http_end : http_write)(request, out);
        if (!out->len)
            break;
    }
    return 0;
}

static void on_change(struct journal_watch *watch)
{
    follower_step(&container_of(watch, struct history, watch)->follower);
}

static void done(struct follower *follower)
{
    journal_unwatch(&container_of(follower, struct history, follower)->watch);
}

static int handle_events(struct call *call, const void *args, struct error *err)
{
    static const struct follower_kind kind = {sizeof(struct history), step, .done = done};
    struct history_query query = *(const struct history_query *)args;
    const char *resume = http_header(call->request, "Last-Event-ID");
    uint64_t last = journal_last_seq();

    if (resume && *resume && !decimal_parse(resume, &query.since))
        return error_invalid(err, "Last-Event-ID must be a seq");
    if (query.since > last)
        return error_invalid(
            err, "since is past the last seq, %" PRIu64 ": has the daemon restarted?", last);
    if (query.format == FIELD_ABSENT)
        query.format = stream_accepts_sse(call) ? FORMAT_SSE : FORMAT_NDJSON;
    struct history *history = follower_new(call, &kind, err);
    if (!history)
        return -1;
    history->query = query;
    history->stop = last;
    history->last_write_ms = clock_now_ms();
    history->watch.on_change = on_change;
    if (query.follow && journal_watch(call->api->base, &history->watch, err) < 0)
        return -1;
    call_start_stream(call, format_types[query.format]);
    follower_step(&history->follower);
    return 0;
}

static const struct field history_fields[] = {
    FIELD("since", UINT, struct history_query, since),
    FIELD("follow", BOOL, struct history_query, follow),
    FIELD("format", CHOICE, struct history_query, format, .choices = event_formats,
          .fallback = FIELD_ABSENT),
    {0},
};

const struct route route_events = {"GET",
                                   "/v1/events",
                                   handle_events,
                                   sizeof(struct history_query),
                                   .query = history_fields,
                                   .quiet = true};
