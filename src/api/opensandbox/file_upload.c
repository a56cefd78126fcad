/* POST /files/upload: the n-th `metadata` part says where the n-th `file` part goes. */
#include <string.h>

#include "execd/fs/draft.h"
#include "execd/http/multipart.h"
#include "files.h"

/* Of the metadata whose files have not come yet. */
#define MAX_METADATA_BYTES MIB

struct upload {
    struct job job;
    const char *content_type;
    struct multipart parser;
    enum {
        PART_OTHER,
        PART_METADATA,
        PART_FILE
    } part;
    struct buf metadata; /* texts that each end in NUL */
    size_t taken;
    uint64_t metadata_count, file_count;
    struct arena arena; /* for the file that is being written */
    struct draft draft;
    const char *refusal; /* the route's own code for the error */
};

static const struct field metadata_fields[] = {
    FIELD("path", STRING, struct permission, path, .required = true),
    PERMISSION_FIELDS,
    {0},
};

static int refuse(struct upload *upload, const char *code)
{
    upload->refusal = code;
    return -1;
}

static int refuse_metadata(struct upload *upload, struct error *err)
{
    return err->code == ERROR_INVALID_ARGUMENT ? refuse(upload, "INVALID_FILE_METADATA") : -1;
}

static int begin_file(struct upload *upload, struct error *err)
{
    struct permission permission = {0};
    struct field_decoder decoder = {&upload->arena, &permission, .lenient = true};
    struct draft_options options = DRAFT_DEFAULTS;
    scoped_json cJSON *json = NULL;
    const char *path;

    if (upload->file_count++ == upload->metadata_count) {
        (void)error_invalid(err, "each file part needs a metadata part before it");
        return refuse(upload, upload->metadata_count ? "INVALID_FILE" : "INVALID_FILE_METADATA");
    }
    char *text = upload->metadata.data + upload->taken;
    size_t len = strlen(text);
    upload->taken += len + 1;
    if (json_parse(text, len, &json, err) < 0 ||
        fields_from_json(&decoder, metadata_fields, json, err) < 0 ||
        permission_resolve(&permission, &options.attributes, err) < 0 ||
        scope_expand(&upload->job, &upload->arena, permission.path, &path, err) < 0) {
        (void)error_wrap(err, "metadata");
        return refuse_metadata(upload, err);
    }
    if (upload->taken == upload->metadata.len)
        upload->taken = upload->metadata.len = 0;
    options.new_mode = 0777;
    return draft_open_path(&upload->draft, &upload->job.fs, path, &options, err);
}

static int take_metadata(struct upload *upload, const struct multipart_event *event,
                         struct error *err)
{
    struct bytes data = event->kind == MULTIPART_DATA ? event->data : (struct bytes){"", 0};

    if (upload->metadata.len + data.len >= MAX_METADATA_BYTES ||
        memchr(data.data, '\0', data.len)) {
        (void)error_invalid(err, "metadata must be JSON, and under %zu bytes", MAX_METADATA_BYTES);
        return refuse_metadata(upload, err);
    }
    buf_add(&upload->metadata, data.data, data.len + (event->kind == MULTIPART_END));
    upload->metadata_count += event->kind == MULTIPART_END;
    return upload->metadata.failed ? error_no_memory(err) : 0;
}

static void end_file(struct upload *upload)
{
    draft_done(&upload->draft);
    arena_done(&upload->arena);
}

static int take_event(struct upload *upload, const struct multipart_event *event, struct error *err)
{
    if (event->kind == MULTIPART_BEGIN)
        upload->part = strcmp(event->data.data, "file") == 0       ? PART_FILE
                       : strcmp(event->data.data, "metadata") == 0 ? PART_METADATA
                                                                   : PART_OTHER;
    if (event->kind == MULTIPART_NOTHING || upload->part == PART_OTHER)
        return 0;
    if (upload->part == PART_METADATA)
        return take_metadata(upload, event, err);
    if (event->kind == MULTIPART_BEGIN)
        return begin_file(upload, err);
    if (event->kind == MULTIPART_DATA)
        return draft_write(&upload->draft, event->data.data, event->data.len, err);
    int result = draft_commit(&upload->draft, err);
    end_file(upload);
    return result;
}

static int check_end(struct upload *upload, struct error *err)
{
    if (upload->parser.state != MULTIPART_FINISHED) {
        (void)error_invalid(err, "the body ends before its last boundary");
        return refuse(upload, "INVALID_FILE");
    }
    if (upload->file_count && upload->file_count == upload->metadata_count)
        return JOB_DONE;
    (void)error_invalid(err, "it takes pairs of a metadata part and a file part");
    return refuse(upload, !upload->metadata_count ? "INVALID_FILE_METADATA"
                          : !upload->file_count   ? "INVALID_FILE_CONTENT"
                                                  : "INVALID_FILE");
}

static int take_input(struct upload *upload, struct error *err)
{
    struct job *job = &upload->job;
    struct multipart_event event;

    if (!job->begun && multipart_init(&upload->parser, upload->content_type, err) < 0)
        return refuse(upload, "INVALID_FILE");
    if (!job->input.len)
        return job->input_ended ? check_end(upload, err) : JOB_INPUT;
    if (multipart_next(&upload->parser, &job->input, &event, err) < 0)
        return err->code == ERROR_BUSY ? -1 : refuse(upload, "INVALID_FILE");
    return take_event(upload, &event, err) < 0 ? -1 : JOB_AGAIN;
}

static int step(struct job *job, struct error *err)
{
    struct upload *upload = container_of(job, struct upload, job);
    int need = take_input(upload, err);

    if (need >= 0)
        return need;
    return upload->refusal ? file_refuse(job, upload->refusal, err->message)
                           : file_fail(false, err);
}

static void done(struct job *job)
{
    struct upload *upload = container_of(job, struct upload, job);

    end_file(upload);
    buf_done(&upload->metadata);
    multipart_done(&upload->parser);
}

static int handle_upload(struct call *call, const void *args, struct error *err)
{
    static const struct job_kind kind = {sizeof(struct upload), step, done, .takes_body = true};
    struct upload *upload = scoped_job_new(call, args, &kind, err);

    return upload ? job_copy_header(&upload->job, "Content-Type", &upload->content_type, err) : -1;
}

FILE_ROUTES(routes_upload, "POST", "/files/upload", handle_upload,
            .args_size = sizeof(struct file_scope));
