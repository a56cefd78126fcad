/*
 * While a job is out with a worker, the loop touches only its call, `gathered` and `body_ended`.
 * It is freed once its request has been released and its `done` has run, in either order.
 */
#include "execd/api/job.h"

#include <event2/event.h>
#include <string.h>

#include "execd/base/clock.h"

/* After this long, a job lets those in the queue have a turn. */
#define TURN_MS 20
/* A body is gathered while the worker writes the batch before it. Over the total, in small ones. */
#define BODY_BATCH_BYTES (512 * KIB)
#define SMALL_BYTES (16 * KIB)
#define BODY_TOTAL_BYTES (4 * MIB)
/* For what jobs keep of their calls: the query, the parsed body, a copy of the environment. */
#define ARGS_TOTAL_BYTES (64 * MIB)

struct jobs {
    struct event_base *base;
    const struct policy *policy;
    struct workers *workers,
        *own_workers; /* the second from the first job that runs as the daemon */
    struct list all;
    size_t counts[JOB_CLASS_COUNT];
    size_t body_bytes, args_bytes;
    bool stopping;
};

static void charge(struct job *job, size_t bytes)
{
    job->jobs->body_bytes = job->jobs->body_bytes - job->charged_bytes + bytes;
    job->charged_bytes = bytes;
}

static void job_free(struct job *job)
{
    charge(job, 0);
    job->jobs->args_bytes -= job->args_bytes;
    job->jobs->counts[job->kind->class]--;
    list_remove(&job->node);
    event_drop(&job->event);
    close_fd(&job->socket);
    buf_done(&job->out);
    buf_done(&job->headers);
    buf_done(&job->batch);
    buf_done(&job->gathered);
    call_memory_done(&job->memory);
    free(job);
}

static int take_steps(struct job *job)
{
    uint64_t until_ms = clock_now_ms() + TURN_MS;
    int need;

    do {
        if (fs_go_on(&job->fs, &job->error) < 0)
            return -1;
        need = job->kind->step(job, &job->error);
        job->begun = true;
    } while (need == JOB_AGAIN && job->out.len < JOB_BATCH_BYTES && clock_now_ms() < until_ms);
    return job->out.failed || job->headers.failed ? error_no_memory(&job->error) : need;
}

static void run(struct work *work)
{
    struct job *job = container_of(work, struct job, work);

    job->need = !job->kind->as_daemon &&
                        actor_enter(&job->actor, job->arena, job->fs.policy, &job->error) < 0
                    ? -1
                    : take_steps(job);
    /* Before the reply, so that a client which sees an error finds no litter. */
    if (job->need <= JOB_DONE) {
        if (job->begun && job->kind->done)
            job->kind->done(job);
        job->cleaned = true;
    }
    actor_leave(&job->actor);
}

int job_await_input(struct job *job, struct error *err)
{
    job->need = JOB_INPUT;
    job->begun = true;
    workers_park(job->jobs->workers, &job->work);
    return fs_go_on(&job->fs, err);
}

void job_add_header(struct job *job, const char *name, const char *value)
{
    buf_add(&job->headers, name, strlen(name) + 1);
    buf_add(&job->headers, value, strlen(value) + 1);
}

int job_reply_json(struct job *job, int status)
{
    buf_add_char(&job->out, '\n');
    job->status = status;
    job->content_type = "application/json";
    return JOB_DONE;
}

static void pass_headers(struct job *job)
{
    for (size_t at = 0; !job->headers.failed && at < job->headers.len;) {
        const char *name = job->headers.data + at, *value = name + strlen(name) + 1;
        http_add_header(job->call.request, name, value);
        at = (size_t)(value - job->headers.data) + strlen(value) + 1;
    }
    buf_done(&job->headers);
}

static void send_output(struct job *job)
{
    struct http_request *request = job->call.request;

    if (!http_committed(request)) {
        pass_headers(job);
        http_start(request, job->status, job->content_type);
        if (job->length != JOB_NO_LENGTH)
            http_set_length(request, job->length);
    }
    (job->need == JOB_DONE ? http_end : http_write)(request, &job->out);
    /* A stalled reader's part is with the connection now, within its budget. */
    buf_reset(&job->out, job->need == JOB_AGAIN && http_writable(request) ? SIZE_MAX : 0);
}

static struct workers *workers_of(const struct job *job)
{
    return job->kind->as_daemon ? job->jobs->own_workers : job->jobs->workers;
}

static void submit(struct job *job)
{
    struct error err;

    (void)event_del(job->event);
    job->stopping = job->jobs->stopping;
    job->out_with_worker = workers_submit(workers_of(job), &job->work, &err) == 0;
    /* Only a first step can be refused, and that has made nothing yet. */
    if (!job->out_with_worker)
        call_fail(&job->call, &err);
}

static void submit_with_input(struct job *job)
{
    struct buf used = job->batch;

    job->batch = job->gathered;
    job->gathered = used;
    buf_reset(&job->gathered, job->jobs->body_bytes < BODY_TOTAL_BYTES ? SIZE_MAX : SMALL_BYTES);
    charge(job, job->batch.cap + job->gathered.cap);
    job->input = (struct bytes){job->batch.data, job->batch.len};
    job->input_ended = job->body_ended;
    submit(job);
}

static void on_event(int fd, short what, void *arg);

static void await(struct job *job, int fd, uint64_t delay_ms)
{
    struct error err;

    (void)event_del(job->event);
    (void)event_assign(job->event, job->jobs->base, fd, fd < 0 ? 0 : EV_READ, on_event, job);
    if (event_await(job->event, delay_ms) < 0) {
        (void)error_no_memory(&err);
        call_fail(&job->call, &err);
    }
}

/* Submits the job if what it needs is there, and otherwise sees to it that this is called again. */
static void advance(struct job *job, bool woken)
{
    struct http_request *request = job->call.request;
    struct error err;

    if (job->out_with_worker || !http_writable(request))
        return;
    if (job->need == JOB_INPUT) {
        bool early = !job->begun && http_asks_before_sending(request, JOB_BATCH_BYTES);
        if (job->gathered.len || job->body_ended || early) {
            submit_with_input(job);
        } else if (woken) {
            /* A stalled client keeps no buffers. */
            buf_done(&job->batch);
            buf_done(&job->gathered);
            charge(job, 0);
        } else if (job->charged_bytes) {
            await(job, -1, TURN_MS);
        }
        if (!early)
            http_resume_body(request);
    } else if (job->need == JOB_EVENT && !woken && !job->jobs->stopping) {
        await(job, job->event_fd, job->event_wait_ms);
    } else if (job->need == JOB_SOCKET && !woken) {
        http_want_writable(request);
    } else if (job->need == JOB_SOCKET && job->socket < 0 &&
               (job->socket = http_lend_socket(request)) < 0) {
        (void)error_errno(&err, errno, "send the file");
        call_fail(&job->call, &err);
    } else {
        submit(job);
    }
}

static void on_event(int fd, short what, void *arg)
{
    (void)fd;
    (void)what;
    advance(arg, true);
}

static void on_writable(void *arg)
{
    advance(arg, true);
}

/* For one that is back, and whose request has gone. */
static void wind_up(struct job *job)
{
    if (job->cleaned || !job->begun)
        job_free(job);
    else
        submit(job);
}

static void on_back(struct work *work)
{
    struct job *job = container_of(work, struct job, work);

    job->out_with_worker = false;
    if (!job->call.request) {
        wind_up(job);
        return;
    }
    /* A watch only waits. */
    api_set_busy(job->call.api, &job->busy, job->busy && job->need != JOB_EVENT);
    if (job->need < 0) {
        pass_headers(job);
        call_fail(&job->call, &job->error);
        return;
    }
    /* While nothing has gone out, an error can still have its status. */
    if (job->need == JOB_AGAIN ? job->out.len >= JOB_BATCH_BYTES : job->need != JOB_INPUT)
        send_output(job);
    advance(job, false);
}

static size_t on_body(void *arg, const char *data, size_t len)
{
    struct job *job = arg;
    struct buf *gathered = &job->gathered;
    size_t room = job->jobs->body_bytes < BODY_TOTAL_BYTES ? BODY_BATCH_BYTES
                                                           : max_of(gathered->cap, SMALL_BYTES);
    size_t taken = min_of(len, room - min_of(room, gathered->len)), before = gathered->cap;
    struct error err;

    buf_add(gathered, data, taken);
    charge(job, job->charged_bytes + gathered->cap - before);
    if (gathered->failed) {
        (void)error_no_memory(&err);
        call_fail(&job->call, &err);
    }
    /* On the next turn, so that a small body and its end go to the worker together. */
    if (!job->out_with_worker)
        event_active(job->event, EV_TIMEOUT, 0);
    return taken;
}

static void on_body_end(void *arg)
{
    struct job *job = arg;

    job->body_ended = true;
    if (!job->out_with_worker)
        event_active(job->event, EV_TIMEOUT, 0);
}

static void on_release(void *arg, bool answered)
{
    struct job *job = arg;
    (void)answered;

    api_set_busy(job->call.api, &job->busy, false);
    job->call.request = NULL;
    job->work.cancelled = true;
    /* While every thread hangs, nothing else would bound the jobs that clients leave behind. */
    if (job->out_with_worker && workers_withdraw(workers_of(job), &job->work))
        job->out_with_worker = false;
    if (!job->out_with_worker)
        wind_up(job);
}

static int admit(const struct jobs *jobs, const struct job_kind *kind, size_t args_bytes,
                 struct error *err)
{
    if (kind->class == JOB_WALK && jobs->counts[JOB_WALK] >= MAX_WALK_JOBS)
        return error_set(err, ERROR_BUSY, "%d listings, searches and archives are under way",
                         MAX_WALK_JOBS);
    if (kind->class == JOB_UNPACK && jobs->counts[JOB_UNPACK] >= MAX_UNPACK_JOBS)
        return error_set(err, ERROR_BUSY, "%d archives and snapshots are being made or unpacked",
                         MAX_UNPACK_JOBS);
    if (args_bytes >= SMALL_BYTES && jobs->args_bytes > ARGS_TOTAL_BYTES)
        return error_set(err, ERROR_BUSY, "file requests under way hold more than %zu bytes",
                         ARGS_TOTAL_BYTES);
    return 0;
}

void *job_new(struct call *call, const void *args, const struct job_kind *kind, struct error *err)
{
    static const struct http_handler plain = {.on_writable = on_writable, .on_release = on_release};
    static const struct http_handler with_body = {on_body, on_body_end, .on_release = on_release,
                                                  .on_writable = on_writable};
    struct jobs *jobs = call->api->jobs;
    const struct call_memory *memory = call->memory;
    size_t args_bytes = memory->body_bytes + json_tree_bytes(memory->json) + memory->arena.bytes;

    if (admit(jobs, kind, args_bytes, err) < 0)
        return NULL;
    if (kind->as_daemon && !jobs->own_workers)
        jobs->own_workers = workers_new(jobs->base);
    struct job *job = !kind->as_daemon || jobs->own_workers ? calloc(1, kind->size) : NULL;
    struct event *event = job ? evtimer_new(jobs->base, on_event, job) : NULL;
    if (!event) {
        free(job);
        (void)error_no_memory(err);
        return NULL;
    }
    *job = (struct job){.args = args,
                        .arena = &job->memory.arena,
                        .fs = {jobs->policy, &job->work.cancelled},
                        .socket = -1,
                        .event_fd = -1,
                        .status = 200,
                        .length = JOB_NO_LENGTH,
                        .kind = kind,
                        .jobs = jobs,
                        .call = call_keep(call),
                        .memory = *memory,
                        .args_bytes = args_bytes,
                        .work = {.run = run, .on_back = on_back},
                        .event = event,
                        .need = kind->takes_body ? JOB_INPUT : JOB_AGAIN};
    *call->memory = (struct call_memory){0};
    jobs->args_bytes += args_bytes;
    jobs->counts[kind->class]++;
    api_set_busy(call->api, &job->busy, true);
    list_init(&job->node);
    list_append(&jobs->all, &job->node);
    /* A refusal spares the client a large body. A small one costs less than a second trip. */
    if (kind->takes_body && http_asks_before_sending(call->request, JOB_BATCH_BYTES))
        http_pause_body(call->request);
    http_attach(call->request, kind->takes_body ? &with_body : &plain, job);
    event_active(event, EV_TIMEOUT, 0);
    return job;
}

int job_copy_header(struct job *job, const char *name, const char **copy, struct error *err)
{
    const char *value = http_header(job->call.request, name);

    *copy = value ? arena_copy(job->arena, value, strlen(value)) : NULL;
    return value && !*copy ? error_no_memory(err) : 0;
}

struct jobs *jobs_new(struct event_base *base, const struct policy *policy)
{
    struct jobs *jobs = calloc(1, sizeof *jobs);

    if (!jobs || !(jobs->workers = workers_new(base))) {
        free(jobs);
        return NULL;
    }
    jobs->base = base;
    jobs->policy = policy;
    list_init(&jobs->all);
    return jobs;
}

void jobs_stop(struct jobs *jobs)
{
    jobs->stopping = true;
    list_each (node, &jobs->all) {
        struct job *job = container_of(node, struct job, node);
        if (job->call.request && !job->out_with_worker && job->need == JOB_EVENT)
            advance(job, true);
    }
}

bool jobs_free(struct jobs *jobs)
{
    if (!jobs)
        return true;
    bool gone = workers_free(jobs->workers);
    if (!workers_free(jobs->own_workers) || !gone)
        return false;
    free(jobs);
    return true;
}
