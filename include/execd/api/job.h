/*
 * A request that is answered on the workers, as the acting user. It is the first member of a
 * route's own state. The route's `step` does a little at a time and says what it needs next. A job
 * that waits for its client holds no thread, and one whose client has left is cancelled.
 */
#pragma once

#include "execd/api/api.h"
#include "execd/base/workers.h"
#include "execd/fs/actor.h"

/* What a job gathers before it writes. */
#define JOB_BATCH_BYTES (64 * KIB)

/* What `step` returns, unless it fails. */
enum job_need {
    JOB_DONE,
    JOB_AGAIN,
    JOB_INPUT,  /* it has used all of `input` */
    JOB_SOCKET, /* the next step gets `socket`, with room in it */
    JOB_EVENT,  /* `event_fd` turning readable, or `event_wait_ms` passing */
};

/* Kinds of work that hold much memory, or a thread, for as long as their client takes. */
enum job_class {
    JOB_LIGHT,
    JOB_WALK,
    JOB_UNPACK,
    JOB_CLASS_COUNT,
};

#define MAX_WALK_JOBS 256
#define MAX_UNPACK_JOBS 64

struct job;

struct job_kind {
    size_t size;
    int (*step)(struct job *job, struct error *err);
    /* Optional: frees what the steps have made. On a worker too, and only after a step. */
    void (*done)(struct job *job);
    enum job_class class;
    bool takes_body;
    bool as_daemon; /* on other threads, which the policy does not bind */
};

struct job {
    /* The handler's to set, and the steps' to use. */
    const void *args;
    struct arena *arena;
    struct actor actor;
    struct fs fs;
    bool begun;    /* false in the first step */
    bool stopping; /* the daemon is: a stream that has no end of its own ends now */

    struct bytes input;
    bool input_ended; /* nothing comes after this */
    int socket, event_fd;
    uint64_t event_wait_ms;

    /* The reply. All but `out` is read when the first of it goes out. */
    int status;
    const char *content_type;
    uint64_t length; /* or JOB_NO_LENGTH */
    struct buf out;

    /* Private. */
    const struct job_kind *kind;
    struct jobs *jobs;
    struct list node;
    struct call call;
    struct call_memory memory;
    struct work work;
    struct event *event;
    struct buf headers, batch, gathered;
    size_t charged_bytes, args_bytes;
    int need;
    struct error error;
    bool out_with_worker, body_ended, cleaned, busy;
};

#define JOB_NO_LENGTH UINT64_MAX

/*
 * Takes the call's memory, and gives zeroed state of kind->size bytes, or NULL. The first step
 * comes after the handler has returned, unless that fails.
 */
void *job_new(struct call *call, const void *args, const struct job_kind *kind, struct error *err);
/* In the handler: a copy of a header of the request, or NULL in `*copy` if there is none. */
int job_copy_header(struct job *job, const char *name, const char **copy, struct error *err);

/* In steps. Headers are sent with an error too. */
void job_add_header(struct job *job, const char *name, const char *value);
/* Ends the JSON in `out` with a newline, and returns JOB_DONE. */
int job_reply_json(struct job *job, int status);
/* For a step that cannot return JOB_INPUT: waits on its thread for the next input. */
int job_await_input(struct job *job, struct error *err);

/* Borrows the policy. */
struct jobs *jobs_new(struct event_base *base, const struct policy *policy);
void jobs_stop(struct jobs *jobs);
/* After the last connection has gone. False if a worker hangs, and so may still use the policy. */
bool jobs_free(struct jobs *jobs);
