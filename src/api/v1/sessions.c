/* Sessions as the native API shows them. Their runs come through the routes that take a spec. */
#include "execd/api/sessions.h"

#include "execd/api/confinement_fields.h"
#include "execd/base/json_writer.h"
#include "internal.h"

struct delete_query {
    bool kill;
};

static void write_session(struct buf *out, const struct session *session)
{
    struct session_record record = session_record(session);

    json_open(out, NULL, '{');
    json_string(out, "id", record.id);
    json_string(out, "cwd", record.cwd);
    json_string(out, "shell", shell_names[record.shell]);
    json_open(out, "keeps", '[');
    json_string(out, NULL, "cwd");
    json_string(out, NULL, record.exports_only ? "exports" : "variables");
    if (!record.exports_only && record.shell == SHELL_BASH)
        json_string(out, NULL, "functions");
    if (!record.exports_only) {
        json_string(out, NULL, "aliases");
        json_string(out, NULL, "umask");
    }
    json_close(out, ']');
    json_time(out, "created_at", record.created_unix_ms);
    json_uint(out, "state_bytes", record.state_bytes);
    json_string(out, "running", record.running);
    json_uint(out, "queued", record.queued);
    json_close(out, '}');
}

static void reply_with(struct call *call, int status, const struct session *session)
{
    struct buf *out = call_buffer(call);

    write_session(out, session);
    call_reply_json(call, status, out);
}

static void reply_created(struct call *call, const struct session *session)
{
    reply_with(call, 201, session);
}

static int handle_create(struct call *call, const void *args, struct error *err)
{
    return session_serve_open(call, args, reply_created, err);
}

static int handle_list(struct call *call, const void *args, struct error *err)
{
    struct buf *out = call_buffer(call);
    uint64_t position = 0;
    (void)args;
    (void)err;

    json_open(out, NULL, '{');
    json_open(out, "items", '[');
    for (const struct session *session; (session = session_next(call->api->supervisor, &position));)
        write_session(out, session);
    json_close(out, ']');
    json_close(out, '}');
    call_reply_json(call, 200, out);
    return 0;
}

static int handle_get(struct call *call, const void *args, struct error *err)
{
    struct session *session;
    (void)args;

    if (session_find(call->api->supervisor, call->params[0], &session, err) < 0)
        return -1;
    reply_with(call, 200, session);
    return 0;
}

static int handle_delete(struct call *call, const void *args, struct error *err)
{
    struct session *session;

    if (session_find(call->api->supervisor, call->params[0], &session, err) < 0)
        return -1;
    return session_serve_close(call, session, ((const struct delete_query *)args)->kill, 204, err);
}

static const struct field create_fields[] = {
    FIELD("id", STRING, struct session_spec, id),
    FIELD("cwd", STRING, struct session_spec, cwd),
    FIELD("env", ENV, struct session_spec, env),
    FIELD("user", STRING, struct session_spec, user),
    CONFINEMENT_FIELDS(struct session_spec, confinement),
    {0},
};
static const struct field delete_fields[] = {
    FIELD("kill", BOOL, struct delete_query, kill),
    {0},
};

const struct route route_create_session = {"POST", "/v1/sessions", handle_create,
                                           sizeof(struct session_spec), .body = create_fields};
const struct route route_list_sessions = {"GET", "/v1/sessions", .handle = handle_list};
const struct route route_get_session = {"GET", "/v1/sessions/{id}", .handle = handle_get};
const struct route route_delete_session = {"DELETE", "/v1/sessions/{id}", handle_delete,
                                           sizeof(struct delete_query), .query = delete_fields};
