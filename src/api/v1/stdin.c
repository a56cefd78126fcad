/* A request's body as a process's input. The pipe's room is the only buffer. */
#include <inttypes.h>

#include "execd/base/clock.h"
#include "internal.h"

/* A command may exit on its last byte, just before the end of the body arrives. */
#define BODY_END_WAIT_MS 1000

struct stdin_query {
    uint64_t offset; /* of the next byte of the body, or FIELD_ABSENT */
    bool close;
};

struct feed {
    struct follower follower;
    struct stdin_query query;
    uint64_t give_up_at_ms;
};

static const struct field stdin_fields[] = {
    FIELD("offset", UINT, struct stdin_query, offset, .fallback = FIELD_ABSENT),
    FIELD("close", BOOL, struct stdin_query, close),
    {0},
};

static int take_body(struct follower *follower, const char *data, size_t len, size_t *taken,
                     struct error *err)
{
    struct stdin_query *query = &container_of(follower, struct feed, follower)->query;
    size_t skipped = 0, wrote = 0;

    api_touch(follower->call.api);
    /* Worked out for each part: the attempt that this one retries may still be delivering. */
    if (query->offset != FIELD_ABSENT)
        skipped = (size_t)min_of(len, follower->record->stdin_bytes - query->offset);
    if (skipped < len &&
        process_write_input(follower->process, data + skipped, len - skipped, &wrote, err) < 0)
        return -1;
    *taken = skipped + wrote;
    if (query->offset != FIELD_ABSENT)
        query->offset += *taken;
    return 0;
}

static int step(struct follower *follower, struct error *err)
{
    struct feed *feed = container_of(follower, struct feed, follower);
    bool repeating = feed->query.offset < follower->record->stdin_bytes;

    if (!follower->body_ended) {
        if (follower->record->tree_alive || repeating)
            return 0;
        if (!feed->give_up_at_ms)
            feed->give_up_at_ms = clock_now_ms() + BODY_END_WAIT_MS;
        return follower_due(follower, feed->give_up_at_ms)
                   ? error_set(err, ERROR_CONFLICT, "the process has exited")
                   : 0;
    }
    if (feed->query.close)
        process_close_input(follower->process);
    call_reply_empty(&follower->call, 204);
    return 0;
}

static int handle_stdin(struct call *call, const void *args, struct error *err)
{
    static const struct follower_kind kind = {sizeof(struct feed), step, .take_body = take_body};
    const struct stdin_query *query = args;
    struct process *process;

    if (record_find(call, &process, err) < 0)
        return -1;
    uint64_t so_far = process_record(process)->stdin_bytes;
    if (query->offset != FIELD_ABSENT && query->offset > so_far)
        return error_set(err, ERROR_CONFLICT,
                         "offset %" PRIu64 " would leave a hole: stdin has taken %" PRIu64 " bytes",
                         query->offset, so_far);
    struct feed *feed = follower_new(call, &kind, err);
    if (!feed)
        return -1;
    feed->query = *query;
    follower_watch(&feed->follower, process);
    return 0;
}

const struct route route_stdin = {"POST", "/v1/processes/{id}/stdin", handle_stdin,
                                  sizeof(struct stdin_query), .query = stdin_fields};
