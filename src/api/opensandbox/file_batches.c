/* The file routes that take several paths. Each stops at its first failure, and undoes nothing. */
#include <string.h>

#include "execd/base/json_writer.h"
#include "execd/fs/edit.h"
#include "execd/fs/move.h"
#include "execd/fs/remove.h"
#include "files.h"

struct batch_args {
    struct file_scope scope;
    struct strings paths;
    struct records items;
    bool verbose;
};

struct moving {
    const char *src, *dest;
};

struct replacement {
    const char *path;
    struct edit edit;
};

/* One item's work, with what is freed after it. */
struct item {
    struct job *job;
    struct arena arena;
    struct place place;
    const void *given; /* a record, or a pointer to a path */
};

struct operation {
    int (*run)(struct item *item, struct error *err);
    size_t record_size; /* 0: the items are the query's paths */
    bool may_be_missing;
    bool replies; /* with an object that has a member for each item */
};

struct batch {
    struct job job;
    const struct operation *operation;
    bool has_query;
};

static void item_done(struct item *item)
{
    place_done(&item->place);
    arena_done(&item->arena);
}

/* Every kind of item starts with its path. */
static const char *path_of(const struct item *item)
{
    return *(const char *const *)item->given;
}

static int find(struct item *item, int flags, struct error *err)
{
    return scope_find(item->job, &item->arena, path_of(item), flags, &item->place, err);
}

static int run_info(struct item *item, struct error *err)
{
    const struct batch_args *args = item->job->args;

    /* A key must not come twice. */
    for (const char **earlier = args->paths.items; earlier != item->given; earlier++) {
        if (strcmp(*earlier, path_of(item)) == 0)
            return 0;
    }
    if (find(item, PLACE_EXISTING, err) < 0)
        return -1;
    json_key(&item->job->out, path_of(item));
    info_write(&item->job->out, item->place.path, &item->place.info);
    return 0;
}

static int remove_item(struct item *item, bool recursive, struct error *err)
{
    if (find(item, PLACE_EXISTING, err) == 0) {
        if (!recursive && S_ISDIR(item->place.info.st_mode))
            return fs_errno(err, EISDIR, "remove %s", item->place.path);
        if (remove_place(&item->job->fs, &item->place, recursive, err) == 0)
            return 0;
    }
    return err->code == ERROR_NOT_FOUND ? 0 : -1;
}

static int run_delete_file(struct item *item, struct error *err)
{
    return remove_item(item, false, err);
}

static int run_delete_dir(struct item *item, struct error *err)
{
    return remove_item(item, true, err);
}

static int run_permissions(struct item *item, struct error *err)
{
    struct attributes attributes;

    if (permission_resolve(item->given, &attributes, err) < 0 ||
        find(item, PLACE_FOLLOW | PLACE_EXISTING, err) < 0)
        return -1;
    return place_set_attributes(&item->job->fs, &item->place, attributes, err);
}

static int run_make_dir(struct item *item, struct error *err)
{
    struct attributes attributes;

    if (permission_resolve(item->given, &attributes, err) < 0 || find(item, PLACE_FOLLOW, err) < 0)
        return -1;
    return place_make_folder(&item->job->fs, &item->place, attributes, err);
}

static int run_move(struct item *item, struct error *err)
{
    const struct moving *moving = item->given;
    scoped_place struct place to = PLACE_NONE;

    if (!*moving->src || !*moving->dest)
        return error_invalid(err, "src and dest must not be empty");
    if (find(item, PLACE_EXISTING, err) < 0 ||
        scope_find(item->job, &item->arena, moving->dest, 0, &to, err) < 0)
        return -1;
    return move_place(&item->job->fs, &item->place, &to, false, err);
}

static int run_replace(struct item *item, struct error *err)
{
    __attribute__((cleanup(draft_done))) struct draft draft = {0};
    struct edit edit = ((const struct replacement *)item->given)->edit;
    struct buf *out = &item->job->out;
    const char *path;
    uint64_t replaced;

    edit.all = true;
    if (scope_expand(item->job, &item->arena, path_of(item), &path, err) < 0 ||
        edit_file(&item->job->fs, path, &(struct edit_request){&edit, 1, .may_miss = true}, &draft,
                  &replaced, err) < 0)
        return -1;
    if (((const struct batch_args *)item->job->args)->verbose) {
        json_key(out, path_of(item));
        json_open(out, NULL, '{');
        json_uint(out, "replacedCount", replaced);
        json_close(out, '}');
    }
    return 0;
}

static int step(struct job *job, struct error *err)
{
    const struct batch *batch = container_of(job, struct batch, job);
    const struct operation *operation = batch->operation;
    const struct batch_args *args = job->args;
    size_t size = operation->record_size, count = size ? args->items.count : args->paths.count;
    bool replies = operation->replies || args->verbose;

    /* The SDKs send an empty list as no query at all. Any other query without a path is a slip. */
    if (!size && !count && batch->has_query)
        return file_refuse_no_path(job);
    buf_add(&job->out, "{", replies);
    for (size_t i = 0; i < count; i++) {
        __attribute__((cleanup(item_done))) struct item item = {
            job, .place = PLACE_NONE,
            .given = size ? (char *)args->items.items + i * size : (void *)&args->paths.items[i]};
        if (fs_go_on(&job->fs, err) < 0 || operation->run(&item, err) < 0)
            return file_fail(operation->may_be_missing, err);
    }
    if (!replies)
        return JOB_DONE;
    json_close(&job->out, '}');
    return job_reply_json(job, 200);
}

static int start(struct call *call, const void *args, const struct operation *operation,
                 struct error *err)
{
    static const struct job_kind kind = {sizeof(struct batch), .step = step};
    struct batch *batch = scoped_job_new(call, args, &kind, err);

    if (!batch)
        return -1;
    batch->operation = operation;
    batch->has_query = *http_query(call->request);
    return 0;
}

#define HANDLER(name, ...)                                                                         \
    static int handle_##name(struct call *call, const void *args, struct error *err)               \
    {                                                                                              \
        static const struct operation operation = {run_##name, __VA_ARGS__};                       \
        return start(call, args, &operation, err);                                                 \
    }

HANDLER(info, .may_be_missing = true, .replies = true)
HANDLER(delete_file, .record_size = 0)
HANDLER(delete_dir, .record_size = 0)
HANDLER(permissions, .record_size = sizeof(struct permission))
HANDLER(make_dir, .record_size = sizeof(struct permission))
HANDLER(move, sizeof(struct moving), .may_be_missing = true)
HANDLER(replace, sizeof(struct replacement), .may_be_missing = true)

static const struct field paths_query[] = {FIELD("path", STRINGS, struct batch_args, paths), {0}};
static const struct field replace_query[] = {FIELD("verbose", BOOL, struct batch_args, verbose),
                                             {0}};
static const struct field permission_fields[] = {PERMISSION_FIELDS, {0}};
static const struct field moving_fields[] = {
    FIELD("src", STRING, struct moving, src, .required = true),
    FIELD("dest", STRING, struct moving, dest, .required = true),
    {0},
};
static const struct field replacement_fields[] = {
    FIELD("old", BYTES, struct replacement, edit.old, .required = true),
    FIELD("new", BYTES, struct replacement, edit.new),
    {0},
};

#define BODY(kind, record, table)                                                                  \
    FIELD(WHOLE_BODY, kind, struct batch_args, items, .fields = (table),                           \
          .record_size = sizeof(record))
static const struct field permissions_body[] = {BODY(MAP, struct permission, permission_fields),
                                                {0}};
static const struct field move_body[] = {BODY(RECORDS, struct moving, moving_fields), {0}};
static const struct field replace_body[] = {BODY(MAP, struct replacement, replacement_fields), {0}};

#define ARGS sizeof(struct batch_args)
FILE_ROUTES(routes_info, "GET", "/files/info", handle_info, ARGS, .query = paths_query);
FILE_ROUTES(routes_delete_files, "DELETE", "/files", handle_delete_file, ARGS,
            .query = paths_query);
FILE_ROUTES(routes_delete_dirs, "DELETE", "/directories", handle_delete_dir, ARGS,
            .query = paths_query);
FILE_ROUTES(routes_permissions, "POST", "/files/permissions", handle_permissions, ARGS,
            .body = permissions_body);
FILE_ROUTES(routes_make_dirs, "POST", "/directories", handle_make_dir, ARGS,
            .body = permissions_body);
FILE_ROUTES(routes_move, "POST", "/files/mv", handle_move, ARGS, .body = move_body);
FILE_ROUTES(routes_replace, "POST", "/files/replace", handle_replace, ARGS, replace_query,
            .body = replace_body);
