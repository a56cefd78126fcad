/* The file routes that stream: download, search and list. */
#include <stdio.h>
#include <string.h>

#include "execd/api/download.h"
#include "execd/base/json_writer.h"
#include "execd/fs/walk.h"
#include "files.h"

struct reading_args {
    struct file_scope scope;
    const char *path, *pattern;
    uint64_t depth, offset, limit;
};

struct listing {
    struct job job;
    struct walk walk;
    struct globs names; /* of a search */
    bool any;
};

static void add_disposition(struct job *job, const char *path)
{
    scoped_buf struct buf value = {0};
    char escape[4];

    buf_add_string(&value, "attachment; filename=\"");
    for (const char *at = strrchr(path, '/') + 1; *at; at++) {
        (void)snprintf(escape, sizeof escape, "%%%02X", (unsigned char)*at);
        bool safe = *at >= ' ' && *at <= '~' && !strchr("\"\\%;", *at);
        buf_add(&value, safe ? at : escape, safe ? 1 : 3);
    }
    buf_add_char(&value, '"');
    if (buf_string(&value))
        job_add_header(job, "Content-Disposition", value.data);
}

static int step_download(struct job *job, struct error *err)
{
    const struct reading_args *args = job->args;
    const char *path = NULL;

    if (!args->path)
        return file_refuse_no_path(job);
    if (!job->begun && scope_expand(job, job->arena, args->path, &path, err) < 0)
        return -1;
    int need = download_step(container_of(job, struct download, job), path, err);
    if (need >= 0 && path)
        add_disposition(job, path);
    return need < 0 ? file_fail(true, err) : need;
}

static int handle_download(struct call *call, const void *args, struct error *err)
{
    static const struct job_kind kind = {sizeof(struct download), step_download,
                                         .done = download_done};
    const struct reading_args *given = args;
    struct download *download = scoped_job_new(call, args, &kind, err);

    if (!download)
        return -1;
    if (given->offset || given->limit) {
        uint64_t first = max_of(given->offset, 1);
        download->lines = (struct line_picker){
            first, given->limit ? first + given->limit - 1 : UINT64_MAX, .joined = true};
    }
    return download_prepare(download, err);
}

static void add_info(struct listing *listing, const char *path, const struct stat *info)
{
    struct buf *out = &listing->job.out;

    if (listing->names.count &&
        (S_ISDIR(info->st_mode) || !globs_match(&listing->names, strrchr(path, '/') + 1, false)))
        return;
    buf_add(out, ",", listing->any);
    listing->any = true;
    info_write(out, path, info);
}

static int begin_search(struct listing *listing, struct place *root, struct error *err)
{
    struct job *job = &listing->job;
    const struct reading_args *args = job->args;
    const char *pattern = args->pattern ? args->pattern : "**";

    /* In this dialect a leading ! is a plain character, and a leading / or ./ fits no base name. */
    if (*pattern == '!' || *pattern == '/' || strncmp(pattern, "./", 2) == 0)
        pattern = arena_join(job->arena, "", *pattern == '!' ? '\\' : '/', pattern);
    if (!pattern)
        return error_no_memory(err);
    if (globs_compile(job->arena, (struct strings){&pattern, 1}, &listing->names, err) < 0 ||
        scope_find(job, job->arena, args->path, PLACE_FOLLOW | PLACE_EXISTING, root, err) < 0)
        return -1;
    if (S_ISDIR(root->info.st_mode))
        return 1;
    add_info(listing, root->path, &root->info);
    return 0;
}

/* Like begin_search, it returns whether there is a tree to walk. */
static int begin_list(struct listing *listing, struct place *root, struct error *err)
{
    const struct reading_args *args = listing->job.args;

    if (scope_find(&listing->job, listing->job.arena, args->path, PLACE_EXISTING, root, err) < 0)
        return -1;
    if (!S_ISDIR(root->info.st_mode))
        return error_invalid(err, "%.300s is not a directory", root->path);
    return args->depth > 0;
}

static int list_on(struct job *job, int (*begin)(struct listing *, struct place *, struct error *),
                   struct error *err)
{
    struct listing *listing = container_of(job, struct listing, job);
    const struct reading_args *args = job->args;
    struct stat info;

    if (!args->path)
        return file_refuse_no_path(job);
    if (!job->begun) {
        scoped_place struct place root = PLACE_NONE;
        struct walk_choice choice = {args->depth, .skip_unreadable = true};
        job->content_type = "application/json";
        json_open(&job->out, NULL, '[');
        int tree = begin(listing, &root, err);
        if (tree < 0 || (tree && walk_open(&listing->walk, &job->fs, root.path, &choice, err) < 0))
            return file_fail(true, err);
    }
    int event = walk_next_stat(&listing->walk, &info, err);
    if (event == WALK_ENTRY)
        add_info(listing, listing->walk.path, &info);
    if (event != WALK_END)
        return event < 0 ? file_fail(false, err) : JOB_AGAIN;
    json_close(&job->out, ']');
    return job_reply_json(job, 200);
}

static int step_search(struct job *job, struct error *err)
{
    return list_on(job, begin_search, err);
}

static int step_list(struct job *job, struct error *err)
{
    return list_on(job, begin_list, err);
}

static void done(struct job *job)
{
    walk_done(&container_of(job, struct listing, job)->walk);
}

static int handle_search(struct call *call, const void *args, struct error *err)
{
    static const struct job_kind kind = {sizeof(struct listing), step_search, done,
                                         .class = JOB_WALK};

    return scoped_job_new(call, args, &kind, err) ? 0 : -1;
}

static int handle_list(struct call *call, const void *args, struct error *err)
{
    static const struct job_kind kind = {sizeof(struct listing), step_list, done,
                                         .class = JOB_WALK};

    return scoped_job_new(call, args, &kind, err) ? 0 : -1;
}

#define PATH_FIELD FIELD("path", STRING, struct reading_args, path)
static const struct field download_query[] = {
    PATH_FIELD,
    FIELD("offset", UINT, struct reading_args, offset, .min = 1),
    FIELD("limit", UINT, struct reading_args, limit, .min = 1),
    {0},
};
static const struct field search_query[] = {
    PATH_FIELD,
    FIELD("pattern", STRING, struct reading_args, pattern),
    {0},
};
static const struct field list_query[] = {
    PATH_FIELD,
    FIELD("depth", UINT, struct reading_args, depth, .fallback = 1),
    {0},
};

#define ARGS sizeof(struct reading_args)
FILE_ROUTES(routes_download, "GET", "/files/download", handle_download, ARGS,
            .query = download_query);
FILE_ROUTES(routes_search, "GET", "/files/search", handle_search, ARGS, .query = search_query);
FILE_ROUTES(routes_list, "GET", "/directories/list", handle_list, ARGS, .query = list_query);
