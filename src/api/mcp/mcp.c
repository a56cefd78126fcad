/*
 * One JSON-RPC message in, one out. Older revisions begin with `initialize`, and the newest names
 * itself in every request. Nothing is remembered for either.
 */
#include "execd/api/mcp/mcp.h"

#include <string.h>

#include "execd/base/json_writer.h"
#include "internal.h"

#define META "io.modelcontextprotocol/"
#define SERVER_INFO "{\"name\":\"execd\",\"version\":\"" PACKAGE_VERSION "\"}"
#define CAPABILITIES ",\"capabilities\":{\"tools\":{}}"
/* Only another binary changes what is said here. */
#define CACHING ",\"cacheScope\":\"private\",\"ttlMs\":60000"

enum rpc_code {
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_NO_METHOD = -32601,
    RPC_INVALID_PARAMS = -32602,
    RPC_INTERNAL = -32603,
    RPC_HEADER_MISMATCH = -32020,
    RPC_UNSUPPORTED_VERSION = -32022,
};

/* Newest first. All but the first have the handshake. */
static const char versions[][sizeof "2026-07-28"] = {"2026-07-28", "2025-11-25", "2025-06-18",
                                                     "2025-03-26", "2024-11-05"};

struct message {
    struct call *call;
    struct rpc *rpc;
    const char *method;
    const cJSON *params; /* or NULL */
};

static bool same(const char *left, const char *right)
{
    return left && right && strcmp(left, right) == 0;
}

static bool has_handshake(const char *version)
{
    for (size_t i = 1; i < COUNT_OF(versions); i++) {
        if (same(version, versions[i]))
            return true;
    }
    return false;
}

static void write_versions(struct buf *out, const char *key)
{
    json_open(out, key, '[');
    for (size_t i = 0; i < COUNT_OF(versions); i++)
        json_string(out, NULL, versions[i]);
    json_close(out, ']');
}

static struct buf *open_error(struct call *call, const struct rpc *rpc, enum rpc_code code,
                              const char *text)
{
    struct buf *out = call_buffer(call);

    reply_open(out, rpc, "error");
    json_int(out, "code", code);
    json_string(out, "message", text);
    return out;
}

static void refuse(const struct message *message, enum rpc_code code, const char *text)
{
    int status = code == RPC_NO_METHOD ? 404 : 400;

    /* An older client reads no body after such a status, and takes 404 for the end of a session. */
    if (!message->rpc->modern && (code == RPC_NO_METHOD || code == RPC_INVALID_PARAMS))
        status = 200;
    reply_send(message->call, status, open_error(message->call, message->rpc, code, text));
}

static void refuse_name(const struct message *message, enum rpc_code code, const char *what,
                        const char *name)
{
    struct error err;

    (void)error_invalid(&err, "unknown %s \"%.100s\"", what, name);
    refuse(message, code, err.message);
}

static void refuse_version(const struct message *message, const char *version)
{
    struct buf *out = open_error(message->call, message->rpc, RPC_UNSUPPORTED_VERSION,
                                 "unsupported protocol version");

    json_open(out, "data", '{');
    write_versions(out, "supported");
    json_string(out, "requested", version);
    json_close(out, '}');
    reply_send(message->call, 400, out);
}

/* A gateway may have judged the request by this header, so the body must not say otherwise. */
static bool accept_header(const struct message *message, const char *name, const char *value)
{
    struct error err;

    if (!message->rpc->modern || same(http_header(message->call->request, name), value))
        return true;
    (void)error_invalid(&err, "the %s header is missing, or does not match the body", name);
    refuse(message, RPC_HEADER_MISMATCH, err.message);
    return false;
}

/* Settles the revision. Like the other `accept`, it has replied if it returns false. */
static bool accept_version(const struct message *message)
{
    const cJSON *meta = json_member(message->params, "_meta");
    const char *version = json_member_text(meta, META "protocolVersion");
    const char *header = http_header(message->call->request, "MCP-Protocol-Version");

    if (same(message->method, "initialize"))
        return true;
    message->rpc->modern =
        version || same(header, versions[0]) || same(message->method, "server/discover");
    if (message->rpc->modern && (!version || !json_member(meta, META "clientCapabilities"))) {
        refuse(message, RPC_INVALID_PARAMS,
               "params._meta needs " META "protocolVersion and " META "clientCapabilities");
        return false;
    }
    if (!accept_header(message, "MCP-Protocol-Version", version) ||
        !accept_header(message, "Mcp-Method", message->method))
        return false;
    if (message->rpc->modern ? same(header, versions[0]) : !header || has_handshake(header))
        return true;
    refuse_version(message, header);
    return false;
}

static void call_tool(const struct message *message)
{
    const char *name = json_member_text(message->params, "name");
    const struct tool *tool = name ? tool_find(name) : NULL;
    struct error err;

    if (!name) {
        refuse(message, RPC_INVALID_PARAMS, "params.name must be the name of a tool");
    } else if (!tool) {
        refuse_name(message, RPC_INVALID_PARAMS, "tool", name);
    } else if (accept_header(message, "Mcp-Name", name)) {
        message->call->context = message->rpc;
        if (tool_call(tool, message->call, json_member(message->params, "arguments"), &err) < 0)
            call_fail(message->call, &err);
    }
}

static void answer(const struct message *message)
{
    struct buf *out = call_buffer(message->call);

    reply_open_result(out, message->rpc);
    if (same(message->method, "initialize")) {
        const char *asked = json_member_text(message->params, "protocolVersion");
        json_string(out, "protocolVersion", has_handshake(asked) ? asked : versions[1]);
        buf_add_string(out, CAPABILITIES ",\"serverInfo\":" SERVER_INFO);
    } else if (same(message->method, "server/discover")) {
        write_versions(out, "supportedVersions");
        buf_add_string(out, CAPABILITIES CACHING ",\"_meta\":{\"" META "serverInfo\":");
        buf_add_string(out, SERVER_INFO "}");
    } else if (same(message->method, "tools/list")) {
        tools_write(out);
        buf_add_string(out, message->rpc->modern ? CACHING : "");
    } else if (!same(message->method, "ping")) {
        refuse_name(message, RPC_NO_METHOD, "method", message->method);
        return;
    }
    reply_send(message->call, 200, out);
}

/* False for an id that could not be given back exactly. */
static bool keep_id(const struct message *message, cJSON *id)
{
    struct buf *out = call_buffer(message->call);
    double size = id->valuedouble < 0 ? -id->valuedouble : id->valuedouble;

    if (cJSON_IsString(id)) {
        size_t len = json_restore_nuls(id->valuestring);
        json_open(out, NULL, '"');
        (void)json_escape(out, id->valuestring, min_of(len, RPC_ID_MAX_BYTES));
        json_close(out, '"');
    } else if (cJSON_IsNumber(id) && size <= (double)FIELD_MAX && size == (double)(uint64_t)size) {
        buf_add(out, "-", id->valuedouble < 0);
        buf_add_uint(out, (uint64_t)size);
    }
    if (out->failed || !out->len || out->len > RPC_ID_MAX_BYTES)
        return false;
    memcpy(message->rpc->id, out->data, out->len);
    return true;
}

static void serve(struct message *message, const cJSON *json)
{
    cJSON *id = json_member(json, "id");
    bool is_response = json_member(json, "result") || json_member(json, "error");

    message->method = json_member_text(json, "method");
    message->params = json_member(json, "params");
    if (id && !keep_id(message, id))
        refuse(message, RPC_INVALID_REQUEST,
               "id must be an integer below 2^53, or a string of at most 254 bytes");
    else if (!same(json_member_text(json, "jsonrpc"), "2.0") || !(message->method || is_response))
        refuse(message, RPC_INVALID_REQUEST,
               "the body must be one object, not a batch, with \"jsonrpc\":\"2.0\" and a method");
    else if (!id || !message->method)
        call_reply_empty(message->call, 202);
    else if (accept_version(message))
        (same(message->method, "tools/call") ? call_tool : answer)(message);
}

static const struct route route_mcp;

/* The body is parsed here, not by a table, since each way to be wrong has a code of its own. */
static void on_body(void *arg, struct http_request *request, char *body, size_t len)
{
    static const struct mount mount = {.dialect = &mcp_dialect};
    __attribute__((cleanup(call_memory_done))) struct call_memory memory = {.body_bytes = len};
    struct call call = {arg, request, &mount, &route_mcp, .memory = &memory};
    struct message message = {&call, .rpc = arena_alloc(&memory.arena, 1, sizeof(struct rpc))};
    struct error err;

    if (!message.rpc) {
        (void)error_no_memory(&err);
        call_fail(&call, &err);
    } else if (json_parse(body, len, &memory.json, &err) < 0) {
        if (err.code == ERROR_INVALID_ARGUMENT)
            refuse(&message, RPC_PARSE_ERROR, err.message);
        else
            call_fail(&call, &err);
    } else {
        serve(&message, memory.json);
    }
}

static int handle_post(struct call *call, const void *args, struct error *err)
{
    (void)args;
    (void)err;
    http_collect_body(call->request, on_body, call->api);
    return 0;
}

static void reply_error(struct call *call, const struct error *err)
{
    int status = error_status(err->code);

    if (!call->context) {
        enum rpc_code code = status < 500 ? RPC_INVALID_REQUEST : RPC_INTERNAL;
        reply_send(call, status, open_error(call, &(struct rpc){0}, code, err->message));
        return;
    }
    struct buf *out = call_buffer(call);
    text_open(out, call->context, true);
    buf_add_string(out, error_name(err->code));
    buf_add_string(out, ": ");
    (void)json_escape(out, err->message, strlen(err->message));
    text_send(call, out);
}

static const struct route route_mcp = {"POST", "/mcp", .handle = handle_post};
static const struct route *const routes[] = {&route_mcp, NULL};

const struct dialect mcp_dialect = {.routes = routes, .reply_error = reply_error};
