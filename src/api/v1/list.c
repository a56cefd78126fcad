/* The list of records, sent in parts: together they may be far larger than a reply may buffer. */
#include "execd/base/json_writer.h"
#include "internal.h"

struct list_query {
    uint64_t state;
};

struct listing {
    struct follower follower;
    struct list_query query;
    uint64_t position;
    bool any;
};

static const struct field list_fields[] = {
    FIELD("state", CHOICE, struct list_query, state, .choices = state_names,
          .fallback = FIELD_ABSENT),
    {0},
};

/* Returns whether there may be more. */
static bool fill(struct listing *listing, struct buf *out)
{
    const struct supervisor *supervisor = listing->follower.call.api->supervisor;

    while (out->len < FOLLOWER_BATCH_BYTES) {
        const struct process *process = supervisor_next(supervisor, &listing->position);
        if (!process)
            return false;
        const struct process_record *record = process_record(process);
        if (record->state == PROCESS_FAILED ||
            (listing->query.state != FIELD_ABSENT && listing->query.state != record_state(record)))
            continue;
        buf_add_string(out, listing->any ? ",{" : "{");
        record_write(out, process);
        json_close(out, '}');
        listing->any = true;
    }
    return true;
}

static int step(struct follower *follower, struct error *err)
{
    struct http_request *request = follower->call.request;
    (void)err;

    for (size_t work = 0; follower_may_write(follower, work);) {
        struct buf *out = call_buffer(&follower->call);
        if (!http_committed(request)) {
            http_start(request, 200, "application/json");
            buf_add_string(out, "{\"items\":[");
        }
        if (fill(container_of(follower, struct listing, follower), out)) {
            http_write(request, out);
        } else {
            buf_add_string(out, "]}\n");
            http_end(request, out);
        }
        work += out->len;
    }
    return 0;
}

static int handle_list(struct call *call, const void *args, struct error *err)
{
    static const struct follower_kind kind = {sizeof(struct listing), .step = step};
    struct listing *listing = follower_new(call, &kind, err);

    if (!listing)
        return -1;
    listing->query = *(const struct list_query *)args;
    follower_step(&listing->follower);
    return 0;
}

const struct route route_list = {"GET", "/v1/processes", handle_list, sizeof(struct list_query),
                                 .query = list_fields};
