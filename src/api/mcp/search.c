/* The tools that walk a tree: a line for each entry or match. */
#include <inttypes.h>

#include "execd/fs/grep.h"
#include "files.h"

#define DEFAULT_LIMIT 1000

struct search_args {
    struct path_args file;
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
    struct buf line;
    struct clip clip;
};

static int end(struct search *search, bool at_limit)
{
    uint64_t unreadable = search->grep ? grep_unreadable(search->grep) : search->walk.unreadable;
    struct buf *out = file_tool_open(&search->job);

    clip_write(&search->clip, out, "to see them, narrow path, glob or exclude", false);
    if (!search->count)
        text_note(out, "nothing found");
    if (at_limit)
        text_note(out, "stopped at %" PRIu64 "; for more, raise limit, or narrow path or glob",
                  search->count);
    if (unreadable)
        text_note(out, "%" PRIu64 " unreadable files or directories were skipped", unreadable);
    return file_tool_reply(&search->job);
}

static int take_line(struct search *search, struct error *err)
{
    struct buf *line = &search->line;

    if (search->count == ((const struct search_args *)search->job.args)->limit)
        return end(search, true);
    search->count++;
    buf_add_char(line, '\n');
    if (line->failed)
        return error_no_memory(err);
    clip_add(&search->clip, line->data, line->len);
    line->len = 0;
    return JOB_AGAIN;
}

static void describe(struct buf *line, const struct walk *walk, const struct stat *info)
{
    char target[PATH_MAX];

    buf_add_string(line, walk->relative);
    if (S_ISDIR(info->st_mode)) {
        buf_add_char(line, '/');
    } else if (S_ISREG(info->st_mode)) {
        buf_add_char(line, '\t');
        buf_add_uint(line, (uint64_t)info->st_size);
    } else if (S_ISLNK(info->st_mode)) {
        ssize_t len = readlinkat(walk->dir, walk->name, target, sizeof target);
        buf_add_string(line, " -> ");
        buf_add(line, target, (size_t)max_of(len, 0));
    }
}

static int step_list(struct job *job, struct error *err)
{
    struct search *search = container_of(job, struct search, job);
    const struct search_args *args = job->args;
    struct walk_choice choice = {.depth = args->depth};
    struct stat info;

    if (!job->begun && (walk_choose(&choice, job->arena, args->glob, args->exclude, err) < 0 ||
                        walk_open(&search->walk, &job->fs, args->file.path, &choice, err) < 0))
        return -1;
    int event = walk_next_stat(&search->walk, &info, err);
    if (event != WALK_ENTRY)
        return event < 0 ? -1 : event == WALK_END ? end(search, false) : JOB_AGAIN;
    describe(&search->line, &search->walk, &info);
    return take_line(search, err);
}

static int step_grep(struct job *job, struct error *err)
{
    struct search *search = container_of(job, struct search, job);
    const struct search_args *args = job->args;
    struct grep_request request = {args->pattern, args->regex, .ignore_case = args->ignore_case};
    struct buf *line = &search->line;
    struct grep_match match;

    if (!job->begun &&
        (walk_choose(&request.choice, job->arena, args->glob, args->exclude, err) < 0 ||
         grep_open(&search->grep, &job->fs, args->file.path, &request, err) < 0))
        return -1;
    int event = grep_next(search->grep, &match, err);
    if (event != GREP_MATCH)
        return event < 0 ? -1 : event == GREP_END ? end(search, false) : JOB_AGAIN;
    buf_add_string(line, match.path);
    buf_add_char(line, ':');
    buf_add_uint(line, match.line);
    buf_add_char(line, ':');
    buf_add(line, match.text.data, match.text.len);
    buf_add_string(line, match.cut ? " [part of a longer line]" : "");
    return take_line(search, err);
}

static void done(struct job *job)
{
    struct search *search = container_of(job, struct search, job);

    walk_done(&search->walk);
    grep_free(search->grep);
    buf_done(&search->line);
    clip_done(&search->clip);
}

static int handle_search(struct call *call, const void *args, struct error *err)
{
    static const struct job_kind list = {sizeof(struct search), step_list, done, .class = JOB_WALK};
    static const struct job_kind grep = {sizeof(struct search), step_grep, done, .class = JOB_WALK};

    return file_tool_start(call, args, ((const struct search_args *)args)->pattern ? &grep : &list,
                           err);
}

#define CHOICE_FIELDS                                                                              \
    FIELD("glob", STRINGS, struct search_args, glob),                                              \
        FIELD("exclude", STRINGS, struct search_args, exclude),                                    \
        FIELD("limit", UINT, struct search_args, limit, .min = 1, .fallback = DEFAULT_LIMIT)
#define CHOICE_HINTS                                                                               \
    "Only paths that match one of these gitignore patterns, such as *.{c,h}.\n"                    \
    "Patterns to skip, such as .git and node_modules. Nothing is skipped by default.\n"            \
    "Stop after this many lines."

static const struct field list_fields[] = {
    PATH_FIELD(struct search_args),
    FIELD("depth", UINT, struct search_args, depth, .fallback = 1),
    CHOICE_FIELDS,
    {0},
};

const struct tool tool_list_dir = {
    "list_dir",
    "List a directory, sorted, one relative path a line: a file with its size in bytes, a "
    "directory with a slash, a link with its target. To find files by name, give glob and depth 0.",
    handle_search,
    sizeof(struct search_args),
    list_fields,
    "The directory's absolute path.\n"
    "How many levels to list; 0 for all.\n" CHOICE_HINTS,
    .read_only = true};

static const struct field grep_fields[] = {
    FIELD("pattern", STRING, struct search_args, pattern, .required = true),
    PATH_FIELD(struct search_args),
    FIELD("regex", BOOL, struct search_args, regex),
    FIELD("ignore_case", BOOL, struct search_args, ignore_case),
    CHOICE_FIELDS,
    {0},
};

const struct tool tool_grep = {
    "grep",
    "Find the lines that contain a text, in a file or in all files below a directory. Returns "
    "path:line:text for each. Binary files are skipped.",
    handle_search,
    sizeof(struct search_args),
    grep_fields,
    "Literal text, unless regex is true.\n"
    "The absolute path of a file or directory.\n"
    "Take pattern as an extended regular expression.\n"
    "Match upper and lower case alike.\n" CHOICE_HINTS,
    .read_only = true};
