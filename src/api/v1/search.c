/* Listing and grep: one JSON document, sent as it is found. */
#include "execd/base/json_writer.h"
#include "execd/fs/grep.h"
#include "files.h"

struct search_args {
    struct file_args file;
    uint64_t depth, limit;
    struct strings glob, exclude;
    const char *pattern;
    bool regex, ignore_case;
};

struct search {
    struct job job;
    uint64_t count;
    struct walk walk;
    struct grep *grep;
};

static int begin(struct search *search, struct walk_choice *choice, struct error *err)
{
    const struct search_args *args = search->job.args;

    *choice = (struct walk_choice){.depth = args->depth};
    if (walk_choose(choice, search->job.arena, args->glob, args->exclude, err) < 0)
        return -1;
    search->job.content_type = "application/json";
    buf_add_string(&search->job.out, "{\"items\":[");
    return 0;
}

static int end(struct search *search, bool truncated)
{
    uint64_t unreadable = search->grep ? grep_unreadable(search->grep) : search->walk.unreadable;
    struct buf *out = &search->job.out;

    json_close(out, ']');
    json_bool(out, "truncated", truncated);
    if (unreadable)
        json_uint(out, "unreadable", unreadable);
    json_close(out, '}');
    return job_reply_json(&search->job, 200);
}

/* Unless it is one past the limit. */
static bool open_item(struct search *search)
{
    uint64_t limit = ((const struct search_args *)search->job.args)->limit;

    if (limit && search->count == limit)
        return false;
    buf_add_string(&search->job.out, search->count++ ? ",{" : "{");
    return true;
}

static int step_list(struct job *job, struct error *err)
{
    struct search *search = container_of(job, struct search, job);
    const struct search_args *args = job->args;
    struct walk *walk = &search->walk;
    struct walk_choice choice;
    struct stat info;

    if (!job->begun && (begin(search, &choice, err) < 0 ||
                        walk_open(walk, &job->fs, args->file.path, &choice, err) < 0))
        return -1;
    int event = walk_next_stat(walk, &info, err);
    if (event == WALK_END || (event == WALK_ENTRY && !open_item(search)))
        return end(search, event == WALK_ENTRY);
    if (event == WALK_ENTRY) {
        entry_write(&job->out, walk->path, &info, walk->dir, walk->name);
        json_close(&job->out, '}');
    }
    return event < 0 ? -1 : JOB_AGAIN;
}

static void write_match(struct buf *out, const struct grep_match *match)
{
    path_write(out, "path", "path_base64", match->path);
    json_uint(out, "line", match->line);
    json_open(out, "text", '"');
    bool lossy = json_escape(out, match->text.data, match->text.len);
    json_close(out, '"');
    if (lossy)
        json_bool(out, "lossy", true);
    if (match->cut)
        json_bool(out, "cut", true);
    json_close(out, '}');
}

static int step_grep(struct job *job, struct error *err)
{
    struct search *search = container_of(job, struct search, job);
    const struct search_args *args = job->args;
    struct grep_match match;

    if (!job->begun) {
        struct grep_request request = {args->pattern, args->regex,
                                       .ignore_case = args->ignore_case};
        if (begin(search, &request.choice, err) < 0 ||
            grep_open(&search->grep, &job->fs, args->file.path, &request, err) < 0)
            return -1;
    }
    int event = grep_next(search->grep, &match, err);
    if (event == GREP_END || (event == GREP_MATCH && !open_item(search)))
        return end(search, event == GREP_MATCH);
    if (event == GREP_MATCH)
        write_match(&job->out, &match);
    return event < 0 ? -1 : JOB_AGAIN;
}

static void done(struct job *job)
{
    struct search *search = container_of(job, struct search, job);

    walk_done(&search->walk);
    grep_free(search->grep);
}

static int handle_search(struct call *call, const void *args, struct error *err)
{
    static const struct job_kind list = {sizeof(struct search), step_list, done, .class = JOB_WALK};
    static const struct job_kind grep = {sizeof(struct search), step_grep, done, .class = JOB_WALK};

    return file_job_new(call, args, call->route == &route_grep ? &grep : &list, err) ? 0 : -1;
}

#define CHOICE_FIELDS                                                                              \
    USER_FIELD(struct search_args), FIELD("glob", STRINGS, struct search_args, glob),              \
        FIELD("exclude", STRINGS, struct search_args, exclude),                                    \
        FIELD("limit", UINT, struct search_args, limit)

static const struct field list_query[] = {
    CHOICE_FIELDS,
    FIELD("depth", UINT, struct search_args, depth, .fallback = 1),
    {0},
};
static const struct field grep_query[] = {
    CHOICE_FIELDS,
    FIELD("pattern", STRING, struct search_args, pattern, .required = true),
    FIELD("regex", BOOL, struct search_args, regex),
    FIELD("ignore_case", BOOL, struct search_args, ignore_case),
    {0},
};

const struct route route_list_dir = {"GET", "/v1/dirs/{path}", handle_search,
                                     sizeof(struct search_args), .query = list_query};
const struct route route_grep = {"GET", "/v1/grep/{path}", handle_search,
                                 sizeof(struct search_args), .query = grep_query};
