/*
 * Code contexts: kernels of a Jupyter server that something else has started.
 *
 * No function here calls a handler. Borrow a context only until the next turn of the loop.
 */
#pragma once

#include <cJSON.h>

#include "execd/base/list.h"
#include "execd/http/client.h"

#define CONTEXT_ID_SIZE 65
#define LANGUAGE_SIZE 33
/* Less than the 30 s for which the SDKs wait. */
#define JUPYTER_START_MS 20000

struct code_context;
struct code_run;
struct jupyter;

/* Borrowed. */
struct jupyter_config {
    const char *url;
    const char *token; /* or NULL, for the one in the server's runtime file */
    uint64_t max_contexts, max_message_bytes;
};

struct context_record {
    char id[CONTEXT_ID_SIZE];
    char language[LANGUAGE_SIZE];
};

/* For whoever waits for calls to the server. Starts zeroed but for `on_done`. */
struct jupyter_wait {
    void (*on_done)(struct jupyter_wait *wait);
    size_t pending; /* on_done follows unless this is 0 */
    bool failed;
    struct error error;            /* ERROR_BAD_GATEWAY: the server could not be reached */
    struct context_record context; /* that has been opened */
    struct list node;
};

int jupyter_new(struct event_base *base, struct http_client *client,
                const struct jupyter_config *config, struct jupyter **made, struct error *err);
/* After the last wait has been cancelled and the last run left, and before the client goes. */
void jupyter_free(struct jupyter *jupyter);
void jupyter_cancel(struct jupyter *jupyter, struct jupyter_wait *wait);

/* `cwd` is absolute, or NULL. With `shared` it gives the language's one default context. */
int context_open(struct jupyter *jupyter, const char *language, const char *cwd, bool shared,
                 struct jupyter_wait *wait, struct error *err);
struct code_context *context_find(const struct jupyter *jupyter, const char *id);
/* Oldest first; begin with NULL. */
struct code_context *context_next(const struct jupyter *jupyter, const struct code_context *last);
const struct context_record *context_record(const struct code_context *context);
int context_interrupt(struct code_context *context, struct jupyter_wait *wait, struct error *err);
/* Frees it at once, whatever the server then says. `wait` may be NULL. */
int context_delete(struct code_context *context, struct jupyter_wait *wait, struct error *err);
/* Those that are being opened go as soon as they are. */
int context_delete_all(struct jupyter *jupyter, struct jupyter_wait *wait, struct error *err);

struct code_run_handler {
    /* A message of the kernel, such as "stream" or "error", with its content. */
    void (*on_output)(void *arg, const char *type, const cJSON *content);
    /* Something that the user should know, and the kernel has not said. */
    void (*on_notice)(void *arg, const char *text);
    /* The last call. `name`, such as "KernelDied", and `why` are NULL if the kernel has finished.
     */
    void (*on_end)(void *arg, const char *name, const char *why);
};

/* ERROR_CONFLICT while the context has another. The context owns the run. */
int code_run_start(struct code_context *context, struct bytes code,
                   const struct code_run_handler *handler, void *arg, struct code_run **started,
                   struct error *err);
/* Stops or resumes reading. What one read has brought still arrives. */
void code_run_pause(struct code_run *run, bool paused);
/* Before on_end: the code runs on, and its output is dropped. */
void code_run_leave(struct code_run *run);
