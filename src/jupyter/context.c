/* A context is one of the server's sessions. It is opened to the end even if nobody waits for it.
 */
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "execd/base/codec.h"
#include "execd/base/json_writer.h"
#include "execd/base/random.h"
#include "internal.h"

#define ID_CHARACTERS "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-_"

void context_free(struct code_context *context)
{
    if (context->run)
        run_finish(context->run, "ContextDeleted", "the context was deleted");
    context->jupyter->context_count--;
    list_remove(&context->node);
    free(context->cwd);
    free(context);
}

static void end_opening(struct code_context *context, const struct error *err)
{
    struct list waits;
    struct context_record record = context->record;

    list_init(&waits);
    list_each (node, &context->waits)
        list_append(&waits, node);
    if (err)
        context_free(context);
    else if (context->doomed)
        (void)context_delete(context, NULL, &(struct error){0});
    while (!list_empty(&waits)) {
        struct jupyter_wait *wait = container_of(waits.next, struct jupyter_wait, node);
        list_remove(&wait->node);
        wait->context = record;
        wait_settle(wait, err);
    }
}

/* These go into paths. */
static bool is_id(const char *text)
{
    size_t len = strspn(text, ID_CHARACTERS);

    return len && len < CONTEXT_ID_SIZE && !text[len];
}

static void on_session(void *arg, const cJSON *reply, const struct error *cause)
{
    struct code_context *context = arg;
    const char *id = text_at(reply, "id");
    const char *kernel = text_at(json_member(reply, "kernel"), "id");
    struct error err;

    if (!cause && is_id(id) && is_id(kernel)) {
        (void)stpcpy(context->record.id, id);
        (void)stpcpy(context->kernel_id, kernel);
    } else if (!cause) {
        error_record(&err, ERROR_INTERNAL, "Jupyter's new session lacks an id or a kernel");
        cause = &err;
    }
    end_opening(context, cause);
}

/* An image's own kernel for a language goes before the one that ipykernel brings. */
static const char *choose_kernel(const cJSON *reply, const char *language, struct error *err)
{
    scoped_buf struct buf others = {0};
    const char *chosen = NULL;
    const cJSON *kernel;

    cJSON_ArrayForEach (kernel, json_member(reply, "kernelspecs")) {
        const char *speaks = text_at(json_member(kernel, "spec"), "language");
        if (strcasecmp(speaks, language) == 0 && (!chosen || strcmp(chosen, "python3") == 0))
            chosen = kernel->string;
        buf_add_char(&others, ' ');
        buf_add_string(&others, speaks);
    }
    if (!chosen)
        error_record(err, ERROR_UNSUPPORTED, "Jupyter has no kernel for %s; it has:%.200s",
                     language, others.len && buf_string(&others) ? others.data : " none");
    return chosen;
}

static int start_session(struct code_context *context, const char *kernel, struct error *err)
{
    scoped_buf struct buf body = {0};
    unsigned char random[16];
    char name[2 * sizeof random + 1];

    if (random_fill(random, sizeof random, err) < 0)
        return -1;
    hex_encode(name, random, sizeof random);
    json_open(&body, NULL, '{');
    json_string(&body, "name", name);
    json_string(&body, "type", "notebook");
    json_open(&body, "path", '"');
    if (context->cwd) {
        (void)json_escape(&body, context->cwd, strlen(context->cwd));
        buf_add_char(&body, '/');
    }
    buf_add_string(&body, name);
    buf_add_string(&body, ".ipynb\"");
    json_open(&body, "kernel", '{');
    json_string(&body, "name", kernel);
    buf_add_string(&body, "}}");
    struct call_request request = {"POST", "/api/sessions", .body = &body, .on_reply = on_session,
                                   .arg = context};
    return server_call(context->jupyter, &request, err);
}

static void on_kernels(void *arg, const cJSON *reply, const struct error *cause)
{
    struct code_context *context = arg;
    struct error err;
    const char *kernel = cause ? NULL : choose_kernel(reply, context->record.language, &err);

    if (!kernel || start_session(context, kernel, &err) < 0)
        end_opening(context, cause ? cause : &err);
}

static struct code_context *context_new(struct jupyter *jupyter, const char *language,
                                        const char *cwd, struct error *err)
{
    if (jupyter->context_count >= jupyter->config.max_contexts) {
        error_record(err, ERROR_BUSY,
                     "too many code contexts: the limit is %" PRIu64 " (--max-sessions)",
                     jupyter->config.max_contexts);
        return NULL;
    }
    struct code_context *context = calloc(1, sizeof *context);
    if (!context) {
        (void)error_no_memory(err);
        return NULL;
    }
    context->jupyter = jupyter;
    context->cwd = cwd ? strdup(cwd) : NULL;
    (void)stpcpy(context->record.language, language);
    list_init(&context->node);
    list_init(&context->waits);
    list_append(&jupyter->contexts, &context->node);
    jupyter->context_count++;
    struct call_request request = {"GET", "/api/kernelspecs", .awaits_server = true,
                                   .on_reply = on_kernels, .arg = context};
    if ((cwd && !context->cwd ? error_no_memory(err) : server_call(jupyter, &request, err)) == 0)
        return context;
    context_free(context);
    return NULL;
}

static struct code_context *find_shared(const struct jupyter *jupyter, const char *language)
{
    list_each (node, &jupyter->contexts) {
        struct code_context *context = container_of(node, struct code_context, node);
        if (context->shared && strcmp(context->record.language, language) == 0)
            return context;
    }
    return NULL;
}

int context_open(struct jupyter *jupyter, const char *language, const char *cwd, bool shared,
                 struct jupyter_wait *wait, struct error *err)
{
    struct code_context *context = shared ? find_shared(jupyter, language) : NULL;

    if (strlen(language) >= LANGUAGE_SIZE)
        return error_set(err, ERROR_UNSUPPORTED, "no language has a name as long as %.60s",
                         language);
    if (!context && !(context = context_new(jupyter, language, cwd, err)))
        return -1;
    context->shared = shared;
    wait->context = context->record;
    if (!*context->record.id) {
        wait->pending++;
        list_init(&wait->node);
        list_append(&context->waits, &wait->node);
    }
    return 0;
}

void jupyter_cancel(struct jupyter *jupyter, struct jupyter_wait *wait)
{
    if (wait->node.next)
        list_remove(&wait->node);
    if (wait->pending)
        calls_forget_wait(jupyter, wait);
}

struct code_context *context_next(const struct jupyter *jupyter, const struct code_context *last)
{
    for (struct list *node = last ? last->node.next : jupyter->contexts.next;
         node != &jupyter->contexts; node = node->next) {
        struct code_context *context = container_of(node, struct code_context, node);
        if (*context->record.id)
            return context;
    }
    return NULL;
}

struct code_context *context_find(const struct jupyter *jupyter, const char *id)
{
    struct code_context *context = NULL;

    while ((context = context_next(jupyter, context)) && strcmp(context->record.id, id) != 0)
        ;
    return context;
}

const struct context_record *context_record(const struct code_context *context)
{
    return &context->record;
}

int context_signal(struct code_context *context, struct jupyter_wait *wait, struct error *err)
{
    struct call_request request = {"POST", "/api/kernels/", context->kernel_id, "/interrupt",
                                   .wait = wait};

    return server_call(context->jupyter, &request, err);
}

int context_interrupt(struct code_context *context, struct jupyter_wait *wait, struct error *err)
{
    return context->run && run_defers_interrupt(context->run) ? 0
                                                              : context_signal(context, wait, err);
}

int context_delete(struct code_context *context, struct jupyter_wait *wait, struct error *err)
{
    struct call_request request = {"DELETE", "/api/sessions/", context->record.id, .wait = wait};

    if (server_call(context->jupyter, &request, err) < 0)
        return -1;
    context_free(context);
    return 0;
}

int context_delete_all(struct jupyter *jupyter, struct jupyter_wait *wait, struct error *err)
{
    list_each (node, &jupyter->contexts) {
        struct code_context *context = container_of(node, struct code_context, node);
        context->doomed = true;
        context->shared = false;
        if (*context->record.id && context_delete(context, wait, err) < 0)
            return -1;
    }
    return 0;
}
