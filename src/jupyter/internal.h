/* What this folder shares. */
#pragma once

#include "execd/base/arena.h"
#include "execd/base/json_parser.h"
#include "execd/jupyter/jupyter.h"

struct jupyter {
    struct event_base *base;
    struct http_client *client;
    struct jupyter_config config;
    struct arena arena;
    struct address address;
    const char *host, *base_path;
    struct list calls, contexts, runs;
    uint64_t context_count, call_count;
};

struct code_context {
    struct context_record record; /* its id is empty while it is being opened */
    struct jupyter *jupyter;
    struct list node, waits;
    char kernel_id[CONTEXT_ID_SIZE];
    char *cwd;
    bool shared, doomed;
    struct code_run *run;
};

/* server.c */
/* The target of `path`, with `id` and `rest` after it, and the headers that every request needs. */
void server_prepare(const struct jupyter *jupyter, const char *path, const char *id,
                    const char *rest, struct buf *target, struct buf *headers);
/* A member that is a string, or "". */
const char *text_at(const cJSON *object, const char *name);

/* runtime_file.c: appends the token of the server on that port, if there is one. */
void runtime_file_token(uint16_t port, struct buf *token);

/* call.c */
struct call_request {
    const char *method;
    const char *path, *id, *rest; /* lasting, any, lasting */
    const struct buf *body;       /* or NULL */
    bool awaits_server;           /* one that is still starting */
    /* From the loop, with one of the two. Without it, the outcome goes to `wait`, if there is one.
     */
    void (*on_reply)(void *arg, const cJSON *reply, const struct error *err);
    void *arg;
    struct jupyter_wait *wait;
};

int server_call(struct jupyter *jupyter, const struct call_request *request, struct error *err);
void calls_forget_wait(struct jupyter *jupyter, const struct jupyter_wait *wait);
void calls_free(struct jupyter *jupyter);
/* One of the things that it waits for has ended, with `err` or NULL. */
void wait_settle(struct jupyter_wait *wait, const struct error *err);

/* context.c */
void context_free(struct code_context *context);
int context_signal(struct code_context *context, struct jupyter_wait *wait, struct error *err);

/* run.c */
/* Whether the run has taken the interrupt upon itself, because its code has not been sent. */
bool run_defers_interrupt(struct code_run *run);
void run_finish(struct code_run *run, const char *name, const char *why);
void runs_free(struct jupyter *jupyter);
