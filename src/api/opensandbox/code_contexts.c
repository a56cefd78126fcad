/* Making, listing, interrupting and deleting code contexts. */
#include <string.h>

#include "code.h"
#include "execd/base/json_writer.h"

struct context_body {
    const char *language, *cwd;
};

struct creation {
    struct code_call base;
    struct arena arena;
    struct context_body body;
    struct trial *trial;
};

static void on_waited(struct jupyter_wait *wait)
{
    follower_step(&container_of(wait, struct code_call, wait)->follower);
}

void *code_call_new(struct call *call, const struct follower_kind *kind, struct error *err)
{
    struct code_call *made = follower_new(call, kind, err);

    if (made) {
        made->wait.on_done = on_waited;
        api_set_busy(call->api, &made->follower.busy, true);
    }
    return made;
}

void code_call_done(struct follower *follower)
{
    jupyter_cancel(follower->call.api->jupyter,
                   &container_of(follower, struct code_call, follower)->wait);
}

int code_check_language(const struct call *call, const char *language, struct error *err)
{
    if (strcmp(language, "sql") == 0)
        return error_set(err, ERROR_UNSUPPORTED,
                         "this daemon does not run sql; run a client as a command");
    return api_check_jupyter(call->api, err);
}

static void write_context(struct buf *out, const struct context_record *record, const char *cwd)
{
    json_open(out, NULL, '{');
    json_string(out, "id", record->id);
    json_string(out, "language", record->language);
    if (cwd)
        json_string(out, "cwd", cwd);
    json_close(out, '}');
}

static int step_create(struct follower *follower, struct error *err)
{
    struct creation *creation = container_of(follower, struct creation, base.follower);
    struct jupyter_wait *wait = &creation->base.wait;

    if (creation->trial || wait->pending)
        return 0;
    if (wait->failed) {
        *err = wait->error;
        return -1;
    }
    if (!*wait->context.id)
        return context_open(follower->call.api->jupyter, creation->body.language,
                            creation->body.cwd, false, wait, err);
    struct buf *out = call_buffer(&follower->call);
    write_context(out, &wait->context, creation->body.cwd);
    call_reply_json(&follower->call, 200, out);
    return 0;
}

static void on_cwd_made(void *arg, const struct enforced *enforced, const struct error *err)
{
    struct creation *creation = arg;
    (void)enforced;

    setting_cwd_made(&creation->base.follower, &creation->trial, err);
}

static void done_create(struct follower *follower)
{
    struct creation *creation = container_of(follower, struct creation, base.follower);

    code_call_done(follower);
    trial_free(creation->trial);
    arena_done(&creation->arena);
}

static int handle_create(struct call *call, const void *args, struct error *err)
{
    static const struct follower_kind kind = {sizeof(struct creation), step_create,
                                              .done = done_create};
    const struct context_body *body = args;
    /* Apart, so that the env file is not held while Jupyter is waited for. */
    scoped_arena struct arena scratch = {0};
    struct strings env;

    if (code_check_language(call, body->language, err) < 0)
        return -1;
    struct creation *creation = code_call_new(call, &kind, err);
    if (!creation || setting_make(&scratch, call->api->supervisor, (struct strings){0}, body->cwd,
                                  &env, &creation->body.cwd, err) < 0)
        return -1;
    creation->body.language = body->language;
    if (!arena_keep(&creation->arena, &creation->body.language) ||
        !arena_keep(&creation->arena, &creation->body.cwd))
        return error_no_memory(err);
    return setting_make_cwd(&creation->base.follower, creation->body.cwd, on_cwd_made,
                            &creation->trial, err);
}

/* The first one after `last` of that language, or of any if it is NULL. */
static struct code_context *next_of(const struct call *call, const char *language,
                                    struct code_context *last)
{
    const struct jupyter *jupyter = call->api->jupyter;

    while (jupyter && (last = context_next(jupyter, last))) {
        if (!language || strcmp(context_record(last)->language, language) == 0)
            return last;
    }
    return NULL;
}

static int handle_list(struct call *call, const void *args, struct error *err)
{
    const char *language = ((const struct context_body *)args)->language;
    struct buf *out = call_buffer(call);
    (void)err;

    json_open(out, NULL, '[');
    for (struct code_context *each = NULL; (each = next_of(call, language, each));)
        write_context(out, context_record(each), NULL);
    json_close(out, ']');
    call_reply_json(call, 200, out);
    return 0;
}

/* NULL after a 404. */
static struct code_context *find_or_reply(struct call *call)
{
    struct code_context *context =
        call->api->jupyter ? context_find(call->api->jupyter, call->params[0]) : NULL;
    struct error err;

    error_record(&err, ERROR_NOT_FOUND, "no code context %.100s", call->params[0]);
    if (!context)
        (void)opensandbox_reply_no_context(call, &err);
    return context;
}

static int handle_get(struct call *call, const void *args, struct error *err)
{
    const struct code_context *context = find_or_reply(call);
    (void)args;
    (void)err;

    if (context) {
        struct buf *out = call_buffer(call);
        write_context(out, context_record(context), NULL);
        call_reply_json(call, 200, out);
    }
    return 0;
}

static int step_order(struct follower *follower, struct error *err)
{
    const struct jupyter_wait *wait = &container_of(follower, struct code_call, follower)->wait;

    if (wait->pending)
        return 0;
    if (wait->failed) {
        *err = wait->error;
        return -1;
    }
    call_reply_empty(&follower->call, 200);
    return 0;
}

static const struct follower_kind order_kind = {sizeof(struct code_call), step_order,
                                                .done = code_call_done};

static int order(struct call *call, struct code_context *context,
                 int (*act)(struct code_context *, struct jupyter_wait *, struct error *),
                 struct error *err)
{
    struct code_call *made = code_call_new(call, &order_kind, err);

    if (!made || act(context, &made->wait, err) < 0)
        return -1;
    follower_step(&made->follower);
    return 0;
}

int code_interrupt(struct call *call, const char *id, struct error *err)
{
    struct code_context *context = call->api->jupyter ? context_find(call->api->jupyter, id) : NULL;

    if (!context)
        return error_set(err, ERROR_NOT_FOUND, "no running command, session or code context %.100s",
                         id);
    return order(call, context, context_interrupt, err);
}

static int handle_delete(struct call *call, const void *args, struct error *err)
{
    struct code_context *context = find_or_reply(call);
    (void)args;

    return context ? order(call, context, context_delete, err) : 0;
}

static int handle_delete_all(struct call *call, const void *args, struct error *err)
{
    const char *language = ((const struct context_body *)args)->language;

    if (!language) {
        opensandbox_reply_error(call, 400, "MISSING_QUERY",
                                "the query parameter language is required");
        return 0;
    }
    struct code_call *made = code_call_new(call, &order_kind, err);
    if (!made)
        return -1;
    for (struct code_context *each; (each = next_of(call, language, NULL));) {
        if (context_delete(each, &made->wait, err) < 0)
            return -1;
    }
    follower_step(&made->follower);
    return 0;
}

static const struct field create_fields[] = {
    FIELD("language", STRING, struct context_body, language, .required = true),
    FIELD("cwd", STRING, struct context_body, cwd),
    {0},
};
static const struct field language_fields[] = {
    FIELD("language", STRING, struct context_body, language),
    {0},
};

const struct route route_context_create = {"POST", "/code/context", handle_create,
                                           sizeof(struct context_body), .body = create_fields};
const struct route route_context_list = {"GET", "/code/contexts", handle_list,
                                         sizeof(struct context_body), .query = language_fields};
const struct route route_context_delete_all = {"DELETE", "/code/contexts", handle_delete_all,
                                               sizeof(struct context_body),
                                               .query = language_fields};
const struct route route_context_get = {"GET", "/code/contexts/{id}", .handle = handle_get};
const struct route route_context_delete = {"DELETE", "/code/contexts/{id}",
                                           .handle = handle_delete};
