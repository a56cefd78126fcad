/* What works in this sandbox. */
#include "execd/api/v1/v1.h"
#include "execd/base/clock.h"
#include "execd/base/json_writer.h"
#include "execd/base/proc.h"
#include "execd/fs/watch.h"
#include "execd/host/features.h"
#include "execd/host/packages.h"
#include "execd/host/ports.h"
#include "internal.h"

/* Only the first requests wait at all, and only for milliseconds. */
#define LOOK_AGAIN_MS 2
#define PROBE_WAIT_MS 10000

struct probing {
    struct follower follower;
    uint64_t deadline_ms;
};

static void write_feature(struct buf *out, const char *name, const char *via, const char *reason)
{
    json_open(out, name, '{');
    json_bool(out, "available", via != NULL);
    json_string(out, via ? "via" : "reason", via ? via : reason);
    json_close(out, '}');
}

static void write_features(struct buf *out, const struct api *api, const struct policy *policy)
{
    static const char no_proc[] = "there is no /proc in which to find a tree";
    bool has_proc = proc_usable();
    struct error lack;

    json_open(out, "features", '{');
    for (int i = 0; i < FEATURE_COUNT; i++) {
        const struct feature_state *state = features_state(api->features, i);
        write_feature(out, feature_name(i), state->via, state->reason);
    }
    write_feature(out, "pause", has_proc ? "signals" : NULL, no_proc);
    write_feature(out, "api_protected",
                  api->access.token.set   ? "token"
                  : policy_is_set(policy) ? "policy"
                                          : NULL,
                  "with no token and no --policy, a confined command can ask the API for an "
                  "unconfined one: confinement guards only against accidents");
    write_feature(out, "watch", watch_available(&lack) == 0 ? "inotify" : NULL, lack.message);
    write_feature(out, "ports", ports_source(), "there is neither sock_diag nor /proc");
    write_feature(out, "code", api_check_jupyter(api, &lack) == 0 ? "jupyter" : NULL, lack.message);
    json_close(out, '}');
}

static bool allows_packages(const struct policy *policy)
{
    const struct confinement_rules *floor = &policy->floor.rules;

    return !policy->unprivileged && !floor->limit_capabilities && !floor->limit_writes &&
           !floor->no_network && !floor->private_network;
}

static void write_summary(struct buf *out, const struct api *api, const struct policy *policy)
{
    bool seccomp = features_state(api->features, FEATURE_SECCOMP)->via;

    json_open(out, "capabilities", '{');
    json_bool(out, "native_processes", true);
    json_bool(out, "pty", features_state(api->features, FEATURE_PTY)->via != NULL);
    json_bool(out, "ports", ports_source() != NULL);
    json_bool(out, "packages", allows_packages(policy) && packages_installable());
    json_bool(out, "network_enforced", seccomp);
    json_bool(out, "portable_checkpoint", true);
    json_close(out, '}');
    json_open(out, "containment_levels", '[');
    json_string(out, NULL, "none");
    if (seccomp || features_state(api->features, FEATURE_LANDLOCK)->via)
        json_string(out, NULL, "native");
    json_close(out, ']');
}

static void write_limits(struct buf *out, const struct v1_settings *settings)
{
    json_open(out, "limits", '{');
    json_uint(out, "max_processes", settings->supervisor->max_processes);
    json_uint(out, "max_records", settings->supervisor->max_records);
    json_uint(out, "max_log_bytes", settings->supervisor->log_bytes);
    json_uint(out, "max_terminal_log_bytes", settings->supervisor->terminal_log_bytes);
    json_uint(out, "max_total_log_bytes", settings->supervisor->log_total_bytes);
    json_uint(out, "max_sessions", settings->supervisor->max_sessions);
    json_uint(out, "max_session_bytes", settings->supervisor->session_bytes);
    json_uint(out, "max_output_bytes", MAX_OUTPUT_BYTES);
    json_uint(out, "max_connections", settings->http->max_connections);
    json_uint(out, "max_body_bytes", settings->http->max_body_bytes);
    json_uint(out, "max_buffered_bytes", settings->http->max_buffered_bytes);
    json_uint(out, "header_timeout_ms", settings->http->header_timeout_ms);
    json_uint(out, "stall_timeout_ms", settings->http->stall_timeout_ms);
    json_close(out, '}');
}

static int step(struct follower *follower, struct error *err)
{
    struct call *call = &follower->call;
    const struct policy *policy = confiner_policy(call->api->confiner);
    int probed = features_probe(call->api->features, err);

    if (probed < 0)
        return -1;
    if (probed == 0) {
        if (follower_due(follower, container_of(follower, struct probing, follower)->deadline_ms))
            return error_set(err, ERROR_BUSY, "a probe has not finished");
        while (follower_due(follower, clock_now_ms() + LOOK_AGAIN_MS))
            ;
        return 0;
    }
    struct buf *out = call_buffer(call);
    json_open(out, NULL, '{');
    json_string(out, "version", PACKAGE_VERSION);
    write_summary(out, call->api, policy);
    write_features(out, call->api, policy);
    write_limits(out, call->mount->settings);
    json_close(out, '}');
    call_reply_json(call, 200, out);
    return 0;
}

static int handle_capabilities(struct call *call, const void *args, struct error *err)
{
    static const struct follower_kind kind = {sizeof(struct probing), .step = step};
    struct probing *probing = follower_new(call, &kind, err);
    (void)args;

    if (!probing)
        return -1;
    probing->deadline_ms = clock_now_ms() + PROBE_WAIT_MS;
    follower_step(&probing->follower);
    return 0;
}

const struct route route_capabilities = {"GET", "/v1/capabilities", .handle = handle_capabilities};
