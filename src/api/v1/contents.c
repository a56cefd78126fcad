/* Reading, writing and editing a file's bytes. */
#include <string.h>

#include "execd/api/download.h"
#include "execd/base/codec.h"
#include "execd/base/json_writer.h"
#include "execd/fs/edit.h"
#include "execd/http/range.h"
#include "files.h"

struct contents_args {
    struct file_args file;
    const char *lines, *mode;
    bool append, sync;
    struct records edits;
};

struct writing {
    struct job job;
    struct draft_options options;
    struct draft draft;
};

static int parse_lines(const char *text, struct line_picker *lines, struct error *err)
{
    uint64_t first = 0, last = UINT64_MAX;
    const char *rest = number_pair_parse(text, &first, &last);

    if (!rest && decimal_parse(text, &first))
        last = first;
    else if (!rest || *rest)
        first = 0;
    if (!first || last < first)
        return error_invalid(err, "lines must be like 10-20, 10- or 10, counted from 1");
    *lines = (struct line_picker){first, .last = last};
    return 0;
}

static int step_read(struct job *job, struct error *err)
{
    const struct file_args *file = job->args;

    return download_step(container_of(job, struct download, job), file->path, err);
}

static int handle_read(struct call *call, const void *args, struct error *err)
{
    static const struct job_kind kind = {sizeof(struct download), step_read, .done = download_done};
    const char *lines = ((const struct contents_args *)args)->lines;
    struct download *download = file_job_new(call, args, &kind, err);

    if (!download || (lines && parse_lines(lines, &download->lines, err) < 0))
        return -1;
    return download_prepare(download, err);
}

static void open_written(struct writing *writing)
{
    entry_open_reply(&writing->job, &writing->draft.place);
    json_bool(&writing->job.out, "atomic", writing->draft.atomic);
}

static int step_write(struct job *job, struct error *err)
{
    struct writing *writing = container_of(job, struct writing, job);
    const struct file_args *file = job->args;
    struct draft *draft = &writing->draft;

    if ((!job->begun && draft_open_path(draft, &job->fs, file->path, &writing->options, err) < 0) ||
        draft_write(draft, job->input.data, job->input.len, err) < 0)
        return -1;
    if (!job->input_ended)
        return JOB_INPUT;
    if (draft_commit(draft, err) < 0)
        return -1;
    open_written(writing);
    json_close(&job->out, '}');
    return job_reply_json(job, draft->created ? 201 : 200);
}

static void done_writing(struct job *job)
{
    draft_done(&container_of(job, struct writing, job)->draft);
}

static int take_conditions(struct writing *writing, struct error *err)
{
    if (job_copy_header(&writing->job, "If-Match", &writing->options.if_match, err) < 0)
        return -1;
    return job_copy_header(&writing->job, "If-None-Match", &writing->options.if_none_match, err);
}

static int handle_write(struct call *call, const void *args, struct error *err)
{
    static const struct job_kind kind = {sizeof(struct writing), step_write, done_writing,
                                         .takes_body = true};
    const struct contents_args *given = args;
    struct draft_options options = DRAFT_DEFAULTS;
    const char *slash = strrchr(call->params[0], '/');

    if (!slash || !slash[1])
        return error_invalid(err, "the path ends in a slash; PUT /v1/dirs makes a directory");
    /* As from `curl -C`: to take it for the whole file would lose the rest. */
    if (http_header(call->request, "Content-Range"))
        return error_invalid(err, "Content-Range is not supported; append=true adds to a file");
    if (mode_parse(given->mode, &options.attributes.mode, err) < 0)
        return -1;
    options.append = given->append;
    options.sync = given->sync;
    struct writing *writing = file_job_new(call, args, &kind, err);
    if (!writing)
        return -1;
    writing->options = options;
    return take_conditions(writing, err);
}

static int step_edit(struct job *job, struct error *err)
{
    struct writing *writing = container_of(job, struct writing, job);
    const struct contents_args *args = job->args;
    struct edit_request request = {args->edits.items, args->edits.count, writing->options.if_match,
                                   .if_none_match = writing->options.if_none_match};
    uint64_t replaced;

    if (edit_file(&job->fs, args->file.path, &request, &writing->draft, &replaced, err) < 0)
        return -1;
    open_written(writing);
    json_uint(&job->out, "replaced", replaced);
    json_close(&job->out, '}');
    return job_reply_json(job, 200);
}

static int handle_edit(struct call *call, const void *args, struct error *err)
{
    static const struct job_kind kind = {sizeof(struct writing), step_edit, .done = done_writing};
    struct writing *writing = file_job_new(call, args, &kind, err);

    return writing ? take_conditions(writing, err) : -1;
}

static const struct field user_query[] = {USER_FIELD(struct contents_args), {0}};
static const struct field read_query[] = {
    USER_FIELD(struct contents_args),
    FIELD("lines", STRING, struct contents_args, lines),
    {0},
};
static const struct field write_query[] = {
    USER_FIELD(struct contents_args),
    FIELD("mode", STRING, struct contents_args, mode),
    FIELD("append", BOOL, struct contents_args, append),
    FIELD("sync", BOOL, struct contents_args, sync),
    {0},
};
static const struct field edit_fields[] = {
    FIELD("old", BYTES, struct edit, old, .required = true),
    FIELD("new", BYTES, struct edit, new, .required = true),
    FIELD("all", BOOL, struct edit, all),
    {0},
};
static const struct field edit_body[] = {
    FIELD("edits", RECORDS, struct contents_args, edits, .required = true, .fields = edit_fields,
          .record_size = sizeof(struct edit)),
    {0},
};

const struct route route_read_file = {"GET", "/v1/files/{path}", handle_read,
                                      sizeof(struct contents_args), .query = read_query};
const struct route route_write_file = {"PUT", "/v1/files/{path}", handle_write,
                                       sizeof(struct contents_args), .query = write_query};
const struct route route_edit_file = {"PATCH",     "/v1/files/{path}",
                                      handle_edit, sizeof(struct contents_args),
                                      user_query,  .body = edit_body};
