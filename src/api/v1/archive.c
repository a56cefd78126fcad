/* A directory as tar, both ways. */
#include "execd/base/json_writer.h"
#include "execd/fs/pack.h"
#include "execd/fs/unpack.h"
#include "files.h"

struct archive_args {
    struct file_args file;
    bool gzip;
    struct strings exclude;
};

struct packing {
    struct job job;
    struct pack *pack;
};

static int step_pack(struct job *job, struct error *err)
{
    struct packing *packing = container_of(job, struct packing, job);
    const struct archive_args *args = job->args;
    struct globs exclude;

    if (!job->begun) {
        job->content_type = args->gzip ? "application/gzip" : "application/x-tar";
        if (globs_compile(job->arena, args->exclude, &exclude, err) < 0)
            return error_wrap(err, "exclude");
        if (pack_open(&packing->pack, &job->fs, args->file.path, exclude, args->gzip, &job->out,
                      err) < 0)
            return -1;
    }
    int more = pack_next(packing->pack, err);
    return more < 0 ? -1 : more ? JOB_AGAIN : JOB_DONE;
}

static void done_packing(struct job *job)
{
    pack_free(container_of(job, struct packing, job)->pack);
}

static int handle_pack(struct call *call, const void *args, struct error *err)
{
    static const struct job_kind kind = {sizeof(struct packing), step_pack, done_packing,
                                         .class = JOB_WALK};

    return file_job_new(call, args, &kind, err) ? 0 : -1;
}

static int read_body(void *arg, struct bytes *data, struct error *err)
{
    struct job *job = arg;

    while (!job->input.len && !job->input_ended) {
        if (job_await_input(job, err) < 0)
            return -1;
    }
    *data = job->input;
    job->input.len = 0;
    return 0;
}

/* In one step, since libarchive asks for its input and cannot be told to come back later. */
static int step_unpack(struct job *job, struct error *err)
{
    const struct archive_args *args = job->args;
    struct unpack_counts counts = {0};

    if (unpack(&job->fs, args->file.path, read_body, job, &counts, err) < 0)
        return -1;
    json_open(&job->out, NULL, '{');
    json_uint(&job->out, "members", counts.members);
    json_uint(&job->out, "size_bytes", counts.bytes);
    json_uint(&job->out, "skipped", counts.skipped);
    json_close(&job->out, '}');
    return job_reply_json(job, 200);
}

static int handle_unpack(struct call *call, const void *args, struct error *err)
{
    static const struct job_kind kind = {sizeof(struct job), step_unpack, .class = JOB_UNPACK,
                                         .takes_body = true};

    return file_job_new(call, args, &kind, err) ? 0 : -1;
}

static const struct field pack_query[] = {
    USER_FIELD(struct archive_args),
    FIELD("gzip", BOOL, struct archive_args, gzip),
    FIELD("exclude", STRINGS, struct archive_args, exclude),
    {0},
};
/* The body itself shows whether it is compressed. People pass gzip all the same. */
static const struct field unpack_query[] = {
    USER_FIELD(struct archive_args),
    FIELD("gzip", BOOL, struct archive_args, gzip),
    {0},
};

const struct route route_pack = {"GET", "/v1/archive/{path}", handle_pack,
                                 sizeof(struct archive_args), .query = pack_query};
const struct route route_unpack = {"PUT", "/v1/archive/{path}", handle_unpack,
                                   sizeof(struct archive_args), .query = unpack_query};
