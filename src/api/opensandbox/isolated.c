/* What the protocol lets a daemon without isolated sessions say. */
#include "execd/base/json_writer.h"
#include "internal.h"

static const char lack[] = "this daemon has no isolated sessions; POST /v1/sessions takes a user "
                           "and confinement fields instead";

static int handle_capabilities(struct call *call, const void *args, struct error *err)
{
    static const char *const flags[] = {"available",
                                        "setpriv_available",
                                        "userns_available",
                                        "setpriv_net_available",
                                        "userns_net_available",
                                        "commit_supported",
                                        "diff_supported"};
    struct buf *out = call_buffer(call);
    (void)args;
    (void)err;

    json_open(out, NULL, '{');
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        json_bool(out, flags[i], false);
    json_string(out, "message", lack);
    json_close(out, '}');
    call_reply_json(call, 200, out);
    return 0;
}

static int handle_other(struct call *call, const void *args, struct error *err)
{
    (void)args;
    (void)err;
    opensandbox_reply_error(call, 503, "SERVICE_UNAVAILABLE", lack);
    return 0;
}

const struct route route_isolated_capabilities = {"GET", "/v1/isolated/capabilities",
                                                  .handle = handle_capabilities};
const struct route route_isolated = {ANY_METHOD, "/v1/isolated/{path}", .handle = handle_other};
