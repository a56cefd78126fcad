/* What is done to one name: stat, chmod and chown, mkdir, move, delete. */
#include <string.h>

#include "execd/fs/move.h"
#include "execd/fs/names.h"
#include "execd/fs/remove.h"
#include "files.h"

struct path_args {
    struct file_args file;
    const char *mode, *owner, *group;
    bool recursive, overwrite;
    const char *from, *to;
    struct bytes from_base64, to_base64;
};

struct deleting {
    struct job job;
    const char *if_match;
    bool ends_in_slash;
};

static int step_stat(struct job *job, struct error *err)
{
    const struct path_args *args = job->args;
    scoped_place struct place place = PLACE_NONE;

    if (place_find(&place, args->file.path, PLACE_EXISTING, err) < 0)
        return -1;
    return entry_reply(job, &place, 200);
}

static int step_change(struct job *job, struct error *err)
{
    const struct path_args *args = job->args;
    scoped_place struct place place = PLACE_NONE;
    struct attributes attributes = NO_ATTRIBUTES;

    if (!args->mode && !args->owner && !args->group)
        return error_invalid(err, "give at least one of mode, owner and group");
    if (mode_parse(args->mode, &attributes.mode, err) < 0 ||
        names_resolve(args->owner, args->group, &attributes, err) < 0 ||
        place_find(&place, args->file.path, PLACE_FOLLOW | PLACE_EXISTING, err) < 0 ||
        place_set_attributes(&job->fs, &place, attributes, err) < 0)
        return -1;
    return entry_reply(job, &place, 200);
}

static int step_mkdir(struct job *job, struct error *err)
{
    const struct path_args *args = job->args;
    scoped_place struct place place = PLACE_NONE;
    struct attributes attributes = NO_ATTRIBUTES;

    if (mode_parse(args->mode, &attributes.mode, err) < 0 ||
        place_find(&place, args->file.path, PLACE_FOLLOW, err) < 0)
        return -1;
    int made = place_make_folder(&job->fs, &place, attributes, err);
    return made < 0 ? -1 : entry_reply(job, &place, made ? 201 : 200);
}

static int step_delete(struct job *job, struct error *err)
{
    const struct deleting *deleting = container_of(job, struct deleting, job);
    const struct path_args *args = job->args;
    scoped_place struct place place = PLACE_NONE;

    if (place_find(&place, args->file.path, PLACE_EXISTING, err) < 0)
        return -1;
    if (deleting->ends_in_slash && !S_ISDIR(place.info.st_mode) && !S_ISLNK(place.info.st_mode))
        return fs_errno(err, ENOTDIR, "remove %s/", place.path);
    if (remove_place_if(&job->fs, &place, args->recursive, deleting->if_match, err) < 0)
        return !args->recursive && err->errnum == ENOTEMPTY
                   ? error_wrap(err, "without recursive=true")
                   : -1;
    job->status = 204;
    return JOB_DONE;
}

static int handle_delete(struct call *call, const void *args, struct error *err)
{
    static const struct job_kind kind = {sizeof(struct deleting), .step = step_delete};
    struct deleting *deleting = file_job_new(call, args, &kind, err);
    const char *slash = strrchr(call->params[0], '/');

    if (!deleting)
        return -1;
    deleting->ends_in_slash = slash && !slash[1];
    return job_copy_header(&deleting->job, "If-Match", &deleting->if_match, err);
}

static int find_end(struct job *job, const char *name, const char *path, struct bytes exact,
                    int flags, struct place *place, struct error *err)
{
    if (!path == !exact.data)
        return error_invalid(err, "give exactly one of %s and %s_base64", name, name);
    if (!path && !(path = arena_copy(job->arena, exact.data, exact.len)))
        return error_no_memory(err);
    if (*path != '/' || strlen(path) < exact.len)
        return error_invalid(err, "%s must be an absolute path", name);
    path = fs_tidy(job->arena, path);
    return path ? place_find(place, path, flags, err) : error_no_memory(err);
}

static int step_move(struct job *job, struct error *err)
{
    const struct path_args *args = job->args;
    scoped_place struct place from = PLACE_NONE;
    scoped_place struct place to = PLACE_NONE;

    if (find_end(job, "to", args->to, args->to_base64, 0, &to, err) < 0 ||
        find_end(job, "from", args->from, args->from_base64, PLACE_EXISTING, &from, err) < 0 ||
        move_place(&job->fs, &from, &to, args->overwrite, err) < 0)
        return -1;
    return entry_reply(job, &to, 200);
}

#define ONE_STEP_HANDLER(name)                                                                     \
    static int handle_##name(struct call *call, const void *args, struct error *err)               \
    {                                                                                              \
        static const struct job_kind kind = {sizeof(struct job), .step = step_##name};             \
        return file_job_new(call, args, &kind, err) ? 0 : -1;                                      \
    }

ONE_STEP_HANDLER(stat)
ONE_STEP_HANDLER(change)
ONE_STEP_HANDLER(mkdir)
ONE_STEP_HANDLER(move)

static const struct field user_query[] = {USER_FIELD(struct path_args), {0}};
static const struct field mkdir_query[] = {
    USER_FIELD(struct path_args),
    FIELD("mode", STRING, struct path_args, mode),
    {0},
};
static const struct field delete_query[] = {
    USER_FIELD(struct path_args),
    FIELD("recursive", BOOL, struct path_args, recursive),
    {0},
};
static const struct field change_body[] = {
    FIELD("mode", STRING, struct path_args, mode),
    FIELD("owner", STRING, struct path_args, owner),
    FIELD("group", STRING, struct path_args, group),
    {0},
};
static const struct field move_body[] = {
    FIELD("from", STRING, struct path_args, from),
    FIELD("to", STRING, struct path_args, to),
    FIELD("from_base64", BASE64, struct path_args, from_base64),
    FIELD("to_base64", BASE64, struct path_args, to_base64),
    FIELD("overwrite", BOOL, struct path_args, overwrite),
    {0},
};

#define ARGS sizeof(struct path_args)
const struct route route_stat = {"GET", "/v1/stat/{path}", handle_stat, ARGS, .query = user_query};
const struct route route_change_stat = {"PATCH", "/v1/stat/{path}", handle_change,
                                        ARGS,    user_query,        .body = change_body};
const struct route route_mkdir = {"PUT", "/v1/dirs/{path}", handle_mkdir, ARGS,
                                  .query = mkdir_query};
const struct route route_delete_file = {"DELETE", "/v1/files/{path}", handle_delete, ARGS,
                                        .query = delete_query};
const struct route route_move = {"POST", "/v1/move", handle_move,
                                 ARGS,   user_query, .body = move_body};
