/* A pooled sandbox learns whose it is. */
#include <string.h>

#include "execd/api/sandbox.h"
#include "execd/base/json_writer.h"
#include "internal.h"

#define MAX_BODY_BYTES MIB

struct init_body {
    const char *id, *digest, *entrypoint;
    uint64_t generation;
    struct strings envs;
    bool preserve;
};

static struct sandbox_name *name_of(const struct call *call)
{
    return ((const struct opensandbox_settings *)call->mount->settings)->name;
}

static void reply_with_name(struct call *call, int status, struct buf *out)
{
    if (name_of(call)->generation) {
        json_string(out, "sandboxId", name_of(call)->id);
        json_uint(out, "generation", name_of(call)->generation);
    }
    json_close(out, '}');
    call_reply_json(call, status, out);
}

static int handle_ready(struct call *call, const void *args, struct error *err)
{
    struct buf *out = call_buffer(call);
    (void)args;
    (void)err;

    json_open(out, NULL, '{');
    json_bool(out, "initialized", !call->api->awaits_init);
    reply_with_name(call, call->api->awaits_init ? 503 : 200, out);
    return 0;
}

static void reply_initialized(struct call *call)
{
    struct buf *out = call_buffer(call);

    json_open(out, NULL, '{');
    json_string(out, "status", "initialized");
    reply_with_name(call, 200, out);
}

static int check_body(const struct call *call, const struct init_body *body, struct error *err)
{
    const cJSON *hook;

    if (call->memory->body_bytes > MAX_BODY_BYTES)
        return error_set(err, ERROR_TOO_LARGE, "the body is larger than %zu bytes", MAX_BODY_BYTES);
    if (!*body->id || strlen(body->id) >= sizeof name_of(call)->id)
        return error_invalid(err, "sandboxId must have 1 to %zu bytes",
                             sizeof name_of(call)->id - 1);
    if (body->digest && *body->digest &&
        strncmp(body->digest, TOKEN_DIGEST_PREFIX, strlen(TOKEN_DIGEST_PREFIX)) != 0)
        return error_invalid(err, "accessTokenHash must start with " TOKEN_DIGEST_PREFIX);
    /* Whoever asks for these relies on them. */
    if (body->entrypoint && *body->entrypoint && strcmp(body->entrypoint, "keep") != 0)
        return error_invalid(
            err, "entrypointPolicy must be keep: this daemon cannot restart the entrypoint");
    cJSON_ArrayForEach (hook, json_member(call->memory->json, "lifecycle")) {
        if (hook->child)
            return error_invalid(err, "lifecycle: this daemon has no lifecycle hooks");
    }
    return 0;
}

static int handle_init(struct call *call, const void *args, struct error *err)
{
    const struct init_body *body = args;
    struct arena *arena = &call->memory->arena;

    if (check_body(call, body, err) < 0)
        return -1;
    struct strings env = {arena_alloc(arena, body->envs.count + 1, sizeof *env.items), 0};
    for (; env.items && env.count < body->envs.count; env.count++)
        env.items[env.count] = body->envs.items[env.count];
    if (!env.items ||
        !(env.items[env.count++] = arena_join(arena, "OPENSANDBOX_ID", '=', body->id)))
        return error_no_memory(err);
    if (sandbox_configure(call, body->digest && *body->digest ? body->digest : NULL, &env, err) < 0)
        return -1;
    call->api->awaits_init = false;
    (void)stpcpy(name_of(call)->id, body->id);
    name_of(call)->generation = body->generation;
    if (!body->preserve)
        return sandbox_serve_reset(call, reply_initialized, err);
    reply_initialized(call);
    return 0;
}

static const struct field init_fields[] = {
    FIELD("sandboxId", STRING, struct init_body, id, .required = true),
    FIELD("generation", UINT, struct init_body, generation, .min = 1, .required = true),
    FIELD("accessTokenHash", STRING, struct init_body, digest),
    FIELD("envs", ENV, struct init_body, envs),
    FIELD("entrypointPolicy", STRING, struct init_body, entrypoint),
    FIELD("preserveRuntimeState", BOOL, struct init_body, preserve),
    {0},
};

const struct route route_ready = {"GET", "/ready", .handle = handle_ready, .open = true,
                                  .quiet = true};
const struct route route_init = {"POST",
                                 "/internal/init",
                                 handle_init,
                                 sizeof(struct init_body),
                                 .body = init_fields,
                                 .initializes = true};
