/* The tools that read, write and edit a file. */
#include "files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "execd/fs/edit.h"
#include "execd/fs/reader.h"

struct read_args {
    struct path_args file;
    uint64_t start_line, end_line, offset, end;
};

struct write_args {
    struct path_args file;
    struct bytes content;
    bool append;
    struct edit edit;
};

struct reading {
    struct job job;
    int fd;
    uint64_t size, newlines;
    struct clip clip;
};

struct writing {
    struct job job;
    struct draft draft;
};

int file_tool_start(struct call *call, const void *args, const struct job_kind *kind,
                    struct error *err)
{
    struct path_args *file = (struct path_args *)args;

    /* A model would expect a relative one to follow its session's `cd`. */
    if (*file->path != '/')
        return error_invalid(err, "path must be absolute; commands start in %.300s",
                             supervisor_cwd(call->api->supervisor));
    if (!(file->path = fs_tidy(&call->memory->arena, file->path)))
        return error_no_memory(err);
    file->rpc = call->context;
    return job_new(call, args, kind, err) ? 0 : -1;
}

struct buf *file_tool_open(struct job *job)
{
    text_open(&job->out, ((const struct path_args *)job->args)->rpc, false);
    return &job->out;
}

int file_tool_reply(struct job *job)
{
    text_close(&job->out);
    return job_reply_json(job, 200);
}

/* Returns how much of the text comes before the file's line `last` has ended. */
static size_t pass_lines(struct reading *reading, uint64_t last, const char *text, size_t len)
{
    size_t at = 0;

    while (at < len && reading->newlines < last) {
        const char *newline = memchr(text + at, '\n', len - at);
        at = newline ? (size_t)(newline - text) + 1 : len;
        reading->newlines += newline != NULL;
    }
    return at;
}

/* Goes past what would not be shown, unless lines have to be counted there. */
static void leap(struct reading *reading, const struct read_args *args)
{
    struct clip *clip = &reading->clip;
    uint64_t stop = min_of(reading->size, args->end), at = clip_end(clip);

    if (args->end_line == FIELD_ABSENT && clip->kept.len >= CLIP_END_BYTES &&
        stop > at + CLIP_END_BYTES &&
        lseek(reading->fd, (off_t)(stop - CLIP_END_BYTES), SEEK_SET) >= 0)
        clip_skip(clip, stop - CLIP_END_BYTES - at);
}

static int open_reading(struct reading *reading, const struct read_args *args, struct error *err)
{
    const char *path = args->file.path;
    struct stat info;

    if ((reading->fd = reader_open(AT_FDCWD, path, path, &info, err)) < 0)
        return -1;
    if (args->offset && lseek(reading->fd, (off_t)args->offset, SEEK_SET) < 0)
        return fs_errno(err, errno, "seek in %s", path);
    reading->size = (uint64_t)info.st_size;
    reading->clip.start = args->offset;
    return 0;
}

static int step_read(struct job *job, struct error *err)
{
    struct reading *reading = container_of(job, struct reading, job);
    const struct read_args *args = job->args;
    struct clip *clip = &reading->clip;
    char block[CLIP_END_BYTES];

    if (!job->begun && open_reading(reading, args, err) < 0)
        return -1;
    leap(reading, args);
    ssize_t got =
        reader_fill(reading->fd, block, (size_t)min_of(sizeof block, args->end - clip_end(clip)));
    if (got < 0)
        return fs_errno(err, errno, "read %s", args->file.path);
    size_t before = pass_lines(reading, args->start_line - 1, block, (size_t)got);
    clip->start += before;
    clip_add(clip, block + before,
             pass_lines(reading, args->end_line, block + before, (size_t)got - before));
    if (clip->kept.failed)
        return error_no_memory(err);
    if ((size_t)got == sizeof block && reading->newlines < args->end_line)
        return JOB_AGAIN;
    clip_write(clip, file_tool_open(job), "get them with read_file", true);
    if (!clip->kept.len)
        text_note(&job->out, "nothing to show: the file has %" PRIu64 " bytes", reading->size);
    return file_tool_reply(job);
}

static void done_reading(struct job *job)
{
    struct reading *reading = container_of(job, struct reading, job);

    close_fd(&reading->fd);
    clip_done(&reading->clip);
}

static int handle_read(struct call *call, const void *given, struct error *err)
{
    static const struct job_kind kind = {sizeof(struct reading), step_read, .done = done_reading};
    const struct read_args *args = given;

    if ((args->start_line > 1 || args->end_line != FIELD_ABSENT) &&
        (args->offset || args->end != FIELD_ABSENT))
        return error_invalid(err, "give start_line and end_line, or offset and end, not both");
    if (args->end_line < args->start_line)
        return error_invalid(err, "end_line must not be less than start_line");
    if (args->end < args->offset)
        return error_invalid(err, "end must not be less than offset");
    return file_tool_start(call, args, &kind, err);
}

static int step_write(struct job *job, struct error *err)
{
    struct draft *draft = &container_of(job, struct writing, job)->draft;
    const struct write_args *args = job->args;
    struct draft_options options = DRAFT_DEFAULTS;

    options.append = args->append;
    if (draft_open_path(draft, &job->fs, args->file.path, &options, err) < 0 ||
        draft_write(draft, args->content.data, args->content.len, err) < 0 ||
        draft_commit(draft, err) < 0)
        return -1;
    text_note(file_tool_open(job), "%s %zu bytes%s", args->append ? "appended" : "wrote",
              args->content.len, draft->created ? " to a new file" : "");
    return file_tool_reply(job);
}

static int step_edit(struct job *job, struct error *err)
{
    struct draft *draft = &container_of(job, struct writing, job)->draft;
    const struct write_args *args = job->args;
    struct edit_request request = {&args->edit, .count = 1};
    uint64_t replaced;

    if (edit_file(&job->fs, args->file.path, &request, draft, &replaced, err) < 0)
        return -1;
    text_note(file_tool_open(job), "replacements: %" PRIu64, replaced);
    return file_tool_reply(job);
}

static void done_writing(struct job *job)
{
    draft_done(&container_of(job, struct writing, job)->draft);
}

static int handle_write(struct call *call, const void *args, struct error *err)
{
    static const struct job_kind kind = {sizeof(struct writing), step_write, .done = done_writing};
    const char *slash = strrchr(((const struct path_args *)args)->path, '/');

    if (slash && !slash[1])
        return error_invalid(err, "path ends in a slash, so it names no file");
    return file_tool_start(call, args, &kind, err);
}

static int handle_edit(struct call *call, const void *args, struct error *err)
{
    static const struct job_kind kind = {sizeof(struct writing), step_edit, .done = done_writing};

    return file_tool_start(call, args, &kind, err);
}

#define PATH_HINT "The file's absolute path.\n"

static const struct field read_fields[] = {
    PATH_FIELD(struct read_args),
    FIELD("start_line", UINT, struct read_args, start_line, .min = 1, .fallback = 1),
    FIELD("end_line", UINT, struct read_args, end_line, .min = 1, .fallback = FIELD_ABSENT),
    FIELD("offset", UINT, struct read_args, offset),
    FIELD("end", UINT, struct read_args, end, .fallback = FIELD_ABSENT),
    {0},
};

const struct tool tool_read_file = {
    "read_file",
    "Read a text file, or a range of its lines or bytes. The text comes as it is, with no line "
    "numbers. Of a long one you get the start and the end, and a note on how to get the rest.",
    handle_read,
    sizeof(struct read_args),
    read_fields,
    PATH_HINT "The first line, counted from 1.\n"
              "The last line. Default: the end.\n"
              "In place of lines: the byte to start at.\n"
              "In place of lines: the byte to stop before.",
    .read_only = true};

static const struct field write_fields[] = {
    PATH_FIELD(struct write_args),
    FIELD("content", BYTES, struct write_args, content, .required = true),
    FIELD("append", BOOL, struct write_args, append),
    {0},
};

const struct tool tool_write_file = {
    "write_file",
    "Create a file or replace all of it. Missing directories are made, and an existing file keeps "
    "its mode and owner. To change a part of a file, use edit_file.",
    handle_write,
    sizeof(struct write_args),
    write_fields,
    .hints = PATH_HINT "The text, exactly as it should be in the file.\n"
                       "Add to the end of the file instead."};

static const struct field edit_fields[] = {
    PATH_FIELD(struct write_args),
    FIELD("old", BYTES, struct write_args, edit.old, .required = true),
    FIELD("new", BYTES, struct write_args, edit.new, .required = true),
    FIELD("all", BOOL, struct write_args, edit.all),
    {0},
};

const struct tool tool_edit_file = {
    "edit_file",
    "Replace exact text in a file. It fails and changes nothing if the text is missing, or is "
    "there more than once without all; then include more of the lines around it.",
    handle_edit,
    sizeof(struct write_args),
    edit_fields,
    .hints = PATH_HINT "The text to find, with its exact whitespace. Not a pattern.\n"
                       "The text to put in its place.\n"
                       "Replace every occurrence."};
