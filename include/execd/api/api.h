/* What the dialects share: finding the route, checking access, decoding, and error replies. */
#pragma once

#include "execd/api/access.h"
#include "execd/api/fields.h"
#include "execd/base/buf.h"
#include "execd/http/request.h"
#include "execd/http/server.h"
#include "execd/http/url.h"

/* The path and the query of such a route are not decoded. */
#define ANY_METHOD "*"

struct call;

struct route {
    const char *method; /* GET serves HEAD as well; or ANY_METHOD */
    const char *pattern;
    /* Replies, or attaches something that will, or returns -1. `args` lasts for this call. */
    int (*handle)(struct call *call, const void *args, struct error *err);
    size_t args_size;
    const struct field *query;
    const struct field *body; /* NULL: the body is not JSON, and is left to the handler */
    bool open;                /* needs no token */
    bool quiet;       /* a check, which leaves the sandbox idle; if open, it needs no init */
    bool initializes; /* under --runtime-init it comes first, and that once needs no token */
    /* For a WebSocket: a browser can send no header, and offers this and the token in base64url. */
    const char *token_protocol;
};

struct dialect {
    const struct route *const *routes; /* ends with NULL */
    bool lenient;                      /* unknown fields and parameters are ignored */
    void (*reply_error)(struct call *call, const struct error *err);
    void (*reset)(const void *settings); /* optional: forgets what it keeps */
};

struct mount {
    const struct dialect *dialect;
    const void *settings; /* the dialect's own */
};

/* Borrows all that it points to. */
struct api {
    struct event_base *base;
    struct supervisor *supervisor;
    struct confiner *confiner;
    struct features *features;
    struct jobs *jobs;
    struct ports *ports;
    struct http_client *client;
    struct meter *meter;
    struct jupyter *jupyter; /* or NULL */
    struct access access;
    const struct mount *mounts; /* the first answers for unknown routes */
    size_t mount_count;
    struct buf buffer;

    char instance_id[65];
    bool awaits_init, init_needs_token;
    uint64_t started_ms, active_ms, resets;
    size_t busy; /* requests during which the sandbox is not idle */
};

/* What a call's parameters and arguments point into. */
struct call_memory {
    struct arena arena;
    cJSON *json;
    size_t body_bytes;
};

/* One request on its way through a route. */
struct call {
    struct api *api;
    struct http_request *request;
    const struct mount *mount;
    const struct route *route;
    /* These last for the handler, unless it takes the memory and leaves zeros. */
    const char *params[URL_MAX_CAPTURES];
    struct call_memory *memory;
    const void *context; /* the dialect's own, for its replies; a kept call borrows it too */
};

/* A copy that can be kept beyond the handler. */
struct call call_keep(const struct call *call);
void call_memory_done(struct call_memory *memory);

struct http_service api_service(struct api *api);
/* A client has done something. */
void api_touch(struct api *api);
/* Keeps `*counted`, and the count of busy requests, up to date. */
void api_set_busy(struct api *api, bool *counted, bool busy);
/* Whether code may go to Jupyter. */
int api_check_jupyter(const struct api *api, struct error *err);
void api_done(struct api *api);

/* The one buffer in which replies are built, emptied. Send it before returning to the loop. */
struct buf *call_buffer(const struct call *call);
/* Ends the JSON with a newline and sends it. */
void call_reply_json(struct call *call, int status, struct buf *json);
void call_reply_empty(struct call *call, int status);
/* The head of a reply that must reach the client as it is written. */
void call_start_stream(struct call *call, const char *content_type);
/* An error reply in the route's dialect or, if the reply has begun, a cut-off one. */
void call_fail(struct call *call, const struct error *err);

/* For the dialects' reply_error. */
int error_status(enum error_code code);
const char *error_name(enum error_code code);
/* Opens {"code","message"}, for the caller to close. */
void error_open(struct buf *out, const char *code, const char *message);
/* The same in the call's buffer. */
struct buf *call_open_error(struct call *call, const char *code, const char *message);
