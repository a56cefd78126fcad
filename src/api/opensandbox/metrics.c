#include "execd/base/clock.h"
#include "execd/base/json_writer.h"
#include "execd/host/meter.h"
#include "internal.h"

#define WATCH_MS 1000

struct metrics_watch {
    struct follower follower;
    uint64_t next_ms;
};

static int write_metrics(const struct call *call, struct buf *out, struct error *err)
{
    struct usage usage;

    if (meter_read(call->api->meter, &usage, err) < 0)
        return -1;
    json_open(out, NULL, '{');
    json_decimal(out, "cpu_count", usage.cpus);
    json_decimal(out, "cpu_used_pct", usage.cpu_percent);
    json_decimal(out, "mem_total_mib", (double)usage.memory_limit_bytes / (double)MIB);
    json_decimal(out, "mem_used_mib", (double)usage.memory_bytes / (double)MIB);
    json_uint(out, "timestamp", (uint64_t)clock_unix_ms());
    json_close(out, '}');
    return 0;
}

static int handle_metrics(struct call *call, const void *args, struct error *err)
{
    struct buf *out = call_buffer(call);
    (void)args;

    if (write_metrics(call, out, err) < 0)
        return -1;
    call_reply_json(call, 200, out);
    return 0;
}

static int step(struct follower *follower, struct error *err)
{
    struct metrics_watch *watch = container_of(follower, struct metrics_watch, follower);
    struct http_request *request = follower->call.request;

    while (http_writable(request) && follower_due(follower, watch->next_ms)) {
        struct buf *out = call_buffer(&follower->call);
        if (write_metrics(&follower->call, out, err) < 0)
            return -1;
        if (!http_committed(request))
            call_start_stream(&follower->call, "text/event-stream");
        buf_add_string(out, "\n\n");
        http_write(request, out);
        watch->next_ms = clock_now_ms() + WATCH_MS;
    }
    if (http_draining(request))
        http_end(request, NULL);
    return 0;
}

static int handle_watch(struct call *call, const void *args, struct error *err)
{
    static const struct follower_kind kind = {sizeof(struct metrics_watch), .step = step};
    struct follower *follower = follower_new(call, &kind, err);
    (void)args;

    if (!follower)
        return -1;
    follower_step(follower);
    return 0;
}

const struct route route_metrics = {"GET", "/metrics", .handle = handle_metrics, .quiet = true};
const struct route route_metrics_watch = {"GET", "/metrics/watch", .handle = handle_watch,
                                          .quiet = true};
