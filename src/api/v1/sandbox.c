/* The sandbox as a whole: its status, its configuration, and the reset. */
#include "execd/api/sandbox.h"

#include <sys/statvfs.h>

#include "execd/base/clock.h"
#include "execd/base/json_writer.h"
#include "execd/host/meter.h"
#include "internal.h"

struct config_body {
    const char *access_token;
    struct strings env;
};

/* What cannot be measured here is left out. */
static void write_usage(struct buf *out, struct meter *meter)
{
    struct usage usage;
    struct statvfs disk;
    struct error ignored;

    if (meter_read(meter, &usage, &ignored) == 0) {
        json_open(out, "cpu", '{');
        json_decimal(out, "count", usage.cpus);
        json_decimal(out, "used_percent", usage.cpu_percent);
        json_uint(out, "used_ms", usage.cpu_ms);
        json_close(out, '}');
        json_open(out, "memory", '{');
        json_uint(out, "used_bytes", usage.memory_bytes);
        json_uint(out, "limit_bytes", usage.memory_limit_bytes);
        json_close(out, '}');
    }
    /* The root, since any other mount might hang the loop. */
    if (statvfs("/", &disk) == 0) {
        uint64_t used = disk.f_blocks - disk.f_bfree;
        json_open(out, "disk", '{');
        json_uint(out, "used_bytes", used * disk.f_frsize);
        json_uint(out, "limit_bytes", (used + disk.f_bavail) * disk.f_frsize);
        json_close(out, '}');
    }
}

static int handle_status(struct call *call, const void *args, struct error *err)
{
    const struct api *api = call->api;
    struct buf *out = call_buffer(call);
    uint64_t now = clock_now_ms();
    (void)args;
    (void)err;

    json_open(out, NULL, '{');
    json_string(out, "instance_id", api->instance_id);
    json_uint(out, "uptime_ms", now - api->started_ms);
    json_uint(out, "idle_ms", api->busy ? 0 : now - api->active_ms);
    json_uint(out, "output_idle_ms", now - supervisor_output_ms(api->supervisor));
    json_uint(out, "running", supervisor_running(api->supervisor));
    write_usage(out, api->meter);
    json_close(out, '}');
    call_reply_json(call, 200, out);
    return 0;
}

static void reply_done(struct call *call)
{
    call_reply_empty(call, 204);
}

static int handle_config(struct call *call, const void *args, struct error *err)
{
    const struct config_body *body = args;

    if (sandbox_configure(call, body->access_token, body->env.items ? &body->env : NULL, err) < 0)
        return -1;
    reply_done(call);
    return 0;
}

static int handle_reset(struct call *call, const void *args, struct error *err)
{
    (void)args;
    return sandbox_serve_reset(call, reply_done, err);
}

static const struct field config_fields[] = {
    FIELD("access_token", STRING, struct config_body, access_token),
    FIELD("env", ENV, struct config_body, env),
    {0},
};

const struct route route_status = {"GET", "/v1/status", .handle = handle_status, .quiet = true};
const struct route route_config = {"PUT", "/v1/config", handle_config, sizeof(struct config_body),
                                   .body = config_fields};
const struct route route_reset = {"POST", "/v1/reset", .handle = handle_reset};
