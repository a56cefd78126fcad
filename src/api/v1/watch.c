/* Changes to files, as a stream of events. */
#include "execd/fs/watch.h"
#include "execd/base/clock.h"
#include "execd/base/json_writer.h"
#include "files.h"
#include "internal.h"

struct watch_args {
    struct file_args file;
    bool recursive;
    struct strings exclude;
    uint64_t format;
};

struct watching {
    struct job job;
    struct watch *watch;
    enum format format;
    bool ready;
    uint64_t last_event_ms;
};

static struct buf *open_event(struct watching *watching, const char *type)
{
    event_open_as(&watching->job.out, watching->format, type, NO_EVENT_ID);
    watching->last_event_ms = clock_now_ms();
    return &watching->job.out;
}

static void write_event(struct watching *watching, const struct watch_event *event)
{
    static const char *const types[] = {"ready", "create", "write", "remove", "rename", "overflow"};
    struct buf *out = open_event(watching, types[event->type]);

    if (event->path)
        path_write(out, "path", "path_base64", event->path);
    if (event->from)
        path_write(out, "from", "from_base64", event->from);
    if (event->path && event->is_dir)
        json_bool(out, "directory", true);
    event_close_as(out, watching->format);
    watching->ready = true;
}

static int begin(struct watching *watching, struct error *err)
{
    struct job *job = &watching->job;
    const struct watch_args *args = job->args;
    struct globs exclude;

    if (globs_compile(job->arena, args->exclude, &exclude, err) < 0)
        return error_wrap(err, "exclude");
    if (watch_open(&watching->watch, &job->fs, args->file.path, args->recursive, exclude, err) < 0)
        return -1;
    job->event_fd = watch_fd(watching->watch);
    job->content_type = format_types[watching->format];
    job_add_header(job, "Cache-Control", "no-cache");
    job_add_header(job, "X-Accel-Buffering", "no");
    return 0;
}

/* A stream that has begun says why it ends. */
static int fail(struct watching *watching, const struct error *err)
{
    if (!watching->ready)
        return -1;
    struct buf *out = open_event(watching, "error");
    json_string(out, "code", error_name(err->code));
    json_string(out, "message", err->message);
    event_close_as(out, watching->format);
    return JOB_DONE;
}

static int step(struct job *job, struct error *err)
{
    struct watching *watching = container_of(job, struct watching, job);
    struct watch_event event;

    if (!job->begun && begin(watching, err) < 0)
        return -1;
    if (watch_next(watching->watch, &event, err) < 0)
        return fail(watching, err);
    if (event.type < WATCH_PASSED)
        write_event(watching, &event);
    if (event.type == WATCH_END || (job->stopping && watching->ready))
        return JOB_DONE;
    if (event.type != WATCH_QUIET)
        return JOB_AGAIN;
    uint64_t quiet_ms = clock_now_ms() - watching->last_event_ms;
    if (quiet_ms >= PING_MS)
        event_close_as(open_event(watching, "ping"), watching->format);
    job->event_wait_ms = PING_MS - (quiet_ms < PING_MS ? quiet_ms : 0);
    return JOB_EVENT;
}

static void done(struct job *job)
{
    watch_free(container_of(job, struct watching, job)->watch);
}

static int handle_watch(struct call *call, const void *args, struct error *err)
{
    static const struct job_kind kind = {sizeof(struct watching), step, .done = done};
    uint64_t format = ((const struct watch_args *)args)->format;
    struct watching *watching = file_job_new(call, args, &kind, err);

    if (!watching)
        return -1;
    if (format == FIELD_ABSENT)
        format = stream_accepts_sse(call) ? FORMAT_SSE : FORMAT_NDJSON;
    watching->format = (enum format)format;
    return 0;
}

static const struct field watch_query[] = {
    USER_FIELD(struct watch_args),
    FIELD("recursive", BOOL, struct watch_args, recursive),
    FIELD("exclude", STRINGS, struct watch_args, exclude),
    FIELD("format", CHOICE, struct watch_args, format, .choices = event_formats,
          .fallback = FIELD_ABSENT),
    {0},
};

const struct route route_watch = {"GET", "/v1/watch/{path}", handle_watch,
                                  sizeof(struct watch_args), .query = watch_query};
