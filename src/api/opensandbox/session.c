/* The dialect's shell sessions: native ones that keep only exported variables and the directory. */
#include "execd/api/sessions.h"
#include "internal.h"

#define DEFAULT_TIMEOUT_MS (UINT64_C(24) * 3600 * 1000)

struct session_body {
    const char *command, *cwd;
    uint64_t timeout;
};

static void reply_created(struct call *call, const struct session *session)
{
    opensandbox_reply_id(call, 200, session_record(session).id);
}

static int handle_create(struct call *call, const void *args, struct error *err)
{
    scoped_arena struct arena arena = {0};
    char id[UUID_SIZE];
    struct session_spec spec = {.id = id, .exports_only = true, .make_cwd = true};

    if (uuid_make(id, err) < 0 ||
        setting_make(&arena, call->api->supervisor, (struct strings){0},
                     ((const struct session_body *)args)->cwd, &spec.env, &spec.cwd, err) < 0)
        return -1;
    return session_serve_open(call, &spec, reply_created, err);
}

static int handle_run(struct call *call, const void *args, struct error *err)
{
    const struct session_body *body = args;
    const struct supervisor *supervisor = call->api->supervisor;
    scoped_arena struct arena arena = {0};
    struct process_spec spec = {.command = body->command,
                                .session = call->params[0],
                                .timeout_ms = body->timeout ? body->timeout : DEFAULT_TIMEOUT_MS,
                                .takes_turn = true,
                                .keeps_cwd = true,
                                .merge_stderr = true};
    struct session *session;
    struct strings env;

    if (session_find(supervisor, spec.session, &session, err) < 0)
        return opensandbox_reply_no_context(call, err);
    if (body->cwd && *body->cwd &&
        (session_env(session, &arena, &env, err) < 0 ||
         setting_expand_cwd(&arena, supervisor, env, body->cwd, &spec.cwd, err) < 0))
        return -1;
    return command_serve(call, &spec, false, err);
}

static int handle_delete(struct call *call, const void *args, struct error *err)
{
    struct session *session;
    (void)args;

    if (session_find(call->api->supervisor, call->params[0], &session, err) < 0)
        return opensandbox_reply_no_context(call, err);
    return session_serve_close(call, session, true, 200, err);
}

static const struct field create_fields[] = {
    FIELD("cwd", STRING, struct session_body, cwd),
    {0},
};
static const struct field run_fields[] = {
    FIELD("command", STRING, struct session_body, command, .required = true),
    FIELD("cwd", STRING, struct session_body, cwd),
    FIELD("timeout", UINT, struct session_body, timeout),
    {0},
};

const struct route route_session_create = {"POST", "/session", handle_create,
                                           sizeof(struct session_body), .body = create_fields};
const struct route route_session_run = {"POST", "/session/{id}/run", handle_run,
                                        sizeof(struct session_body), .body = run_fields};
const struct route route_session_delete = {"DELETE", "/session/{id}", .handle = handle_delete};
