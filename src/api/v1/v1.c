#include "execd/api/v1/v1.h"

#include "execd/base/json_writer.h"
#include "files.h"
#include "internal.h"

static void reply_error(struct call *call, const struct error *err)
{
    struct buf *out = call_open_error(call, error_name(err->code), err->message);

    json_close(out, '}');
    call_reply_json(call, error_status(err->code), out);
}

static const struct route *const routes[] = {
    &route_ping,
    &route_proxy,
    &route_proxy_localhost,
    &route_proxy_no_port,
    &route_exec,
    &route_start,
    &route_list,
    &route_get,
    &route_delete,
    &route_result,
    &route_output,
    &route_stdin,
    &route_signal,
    &route_pause,
    &route_resume,
    &route_attach,
    &route_resize,
    &route_create_session,
    &route_list_sessions,
    &route_get_session,
    &route_delete_session,
    &route_capabilities,
    &route_read_file,
    &route_write_file,
    &route_edit_file,
    &route_delete_file,
    &route_stat,
    &route_change_stat,
    &route_move,
    &route_list_dir,
    &route_mkdir,
    &route_grep,
    &route_pack,
    &route_unpack,
    &route_watch,
    &route_list_ports,
    &route_wait_port,
    &route_tunnel,
    &route_status,
    &route_config,
    &route_reset,
    &route_events,
    &route_create_snapshot,
    &route_list_snapshots,
    &route_get_snapshot,
    &route_delete_snapshot,
    &route_restore_snapshot,
    &route_crib,
    &route_openapi,
    NULL,
};

const struct dialect v1_dialect = {.routes = routes, .reply_error = reply_error};
