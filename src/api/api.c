/* From a request to its handler. */
#include "execd/api/api.h"

#include <string.h>

#include "execd/api/proxy.h"
#include "execd/base/clock.h"
#include "execd/base/journal.h"
#include "execd/confine/confiner.h"

static bool serves(const struct route *route, const char *method)
{
    return *route->method == *ANY_METHOD ||
           strcmp(route->method, strcmp(method, "HEAD") == 0 ? "GET" : method) == 0;
}

/* Sets the call's route, if there is one, and lists in `allowed` the path's other methods. */
static void find_route(struct call *call, struct url_captures *captures, struct buf *allowed)
{
    const struct api *api = call->api;

    call->mount = api->mounts;
    for (const struct mount *mount = api->mounts; mount < api->mounts + api->mount_count; mount++) {
        for (const struct route *const *route = mount->dialect->routes; *route; route++) {
            if (!url_match((*route)->pattern, http_path(call->request), captures))
                continue;
            if (serves(*route, http_method(call->request))) {
                call->mount = mount;
                call->route = *route;
                return;
            }
            if (!allowed)
                continue;
            buf_add_string(allowed, allowed->len ? ", " : "");
            buf_add_string(allowed, (*route)->method);
            buf_add_string(allowed, serves(*route, "HEAD") ? ", HEAD" : "");
        }
    }
}

static int refuse_route(struct call *call, struct error *err)
{
    scoped_buf struct buf allowed = {0};
    struct url_captures captures;
    const char *method = http_method(call->request);

    find_route(call, &captures, &allowed);
    if (!allowed.len || !buf_string(&allowed))
        return error_set(err, ERROR_NOT_FOUND, "no route %s %.200s; GET / shows examples", method,
                         http_path(call->request));
    http_add_header(call->request, "Allow", allowed.data);
    return error_set(err, ERROR_METHOD_NOT_ALLOWED, "%s is not allowed here; use %s", method,
                     allowed.data);
}

static int run(struct call *call, const struct url_captures *captures, char *body, size_t len,
               struct error *err)
{
    const struct route *route = call->route;
    __attribute__((cleanup(call_memory_done))) struct call_memory memory = {.body_bytes = len};
    struct field_decoder decoder = {&memory.arena, arena_alloc(&memory.arena, 1, route->args_size),
                                    call->mount->dialect->lenient};

    if (!decoder.target)
        return error_no_memory(err);
    for (size_t i = 0; i < captures->count; i++) {
        char *param;
        if (url_decode(&memory.arena, captures->items[i], false, &param, err) < 0)
            return -1;
        call->params[i] = param;
    }
    if (fields_from_query(&decoder, route->query, http_query(call->request), err) < 0)
        return -1;
    if (route->body) {
        /* No body is an empty object, so the reply names what is missing. */
        char empty[] = "{}";
        if (json_parse(len ? body : empty, len ? len : strlen(empty), &memory.json, err) < 0 ||
            fields_from_json(&decoder, route->body, memory.json, err) < 0)
            return -1;
    }
    call->memory = &memory;
    int result = route->handle(call, decoder.target, err);
    call->memory = NULL;
    return result;
}

static int check_access(const struct call *call, struct error *err)
{
    const struct api *api = call->api;
    const struct route *route = call->route;
    struct access without_token = {.any_host = true, .origins = api->access.origins};
    bool initializes = route && route->initializes;

    if (route && route->open && (!api->awaits_init || route->quiet))
        return 0;
    if (api->awaits_init && !initializes)
        return error_set(err, ERROR_UNAVAILABLE,
                         "the sandbox waits for POST /internal/init (--runtime-init)");
    bool waived = api->awaits_init && !api->init_needs_token && api->access.token.set;
    if (access_check(&api->access, call->request, route ? route->token_protocol : NULL, err) == 0 ||
        (waived && access_check(&without_token, call->request, NULL, err) == 0))
        return 0;
    journal_add_refusal(
        "auth.denied", {"method", .text = http_method(call->request)},
        {"route", .text = route ? route->pattern : ""},
        {http_peer(call->request) ? "address" : NULL, .text = http_peer(call->request)});
    return -1;
}

/* Routing again is cheaper than keeping the first result somewhere. */
static void on_body(void *arg, struct http_request *request, char *body, size_t len)
{
    struct call call = {.api = arg, .request = request};
    struct url_captures captures;
    struct error err;

    find_route(&call, &captures, NULL);
    /* Another request may have been the first meanwhile. */
    if (call.route && ((call.route->initializes && check_access(&call, &err) < 0) ||
                       run(&call, &captures, body, len, &err) < 0))
        call_fail(&call, &err);
}

static int dispatch(struct call *call, struct error *err)
{
    struct url_captures captures;

    find_route(call, &captures, NULL);
    if (check_access(call, err) < 0)
        return -1;
    if (!call->route)
        return refuse_route(call, err);
    if (!call->route->quiet && !call->route->open)
        api_touch(call->api);
    if (*call->route->method == *ANY_METHOD)
        return call->route->handle(call, NULL, err);
    if (!call->route->body)
        return run(call, &captures, NULL, 0, err);
    http_collect_body(call->request, on_body, call->api);
    return 0;
}

static void on_request(void *arg, struct http_request *request)
{
    struct call call = {.api = arg, .request = request};
    struct error err;

    proxy_unwrap(call.api, request);
    if (!access_answer_cors(&call.api->access, request) && dispatch(&call, &err) < 0)
        call_fail(&call, &err);
}

static void on_refusal(void *arg, struct http_request *request, const struct error *err)
{
    struct call call = {.api = arg, .request = request};
    struct url_captures captures;

    find_route(&call, &captures, NULL);
    call_fail(&call, err);
}

struct http_service api_service(struct api *api)
{
    return (struct http_service){on_request, on_refusal, api};
}

void api_touch(struct api *api)
{
    api->active_ms = clock_now_ms();
}

void api_set_busy(struct api *api, bool *counted, bool busy)
{
    if (busy == *counted)
        return;
    api->busy = api->busy - *counted + busy;
    *counted = busy;
    api_touch(api);
}

int api_check_jupyter(const struct api *api, struct error *err)
{
    if (!api->jupyter)
        return error_set(
            err, ERROR_UNSUPPORTED,
            "running code needs a Jupyter server: set --jupyter-host or JUPYTER_HOST to "
            "its URL, and JUPYTER_TOKEN to its token");
    if (policy_is_set(confiner_policy(api->confiner)))
        return error_set(err, ERROR_FORBIDDEN,
                         "--policy cannot bind Jupyter's kernels, so they are refused");
    return 0;
}

void api_done(struct api *api)
{
    buf_done(&api->buffer);
}
