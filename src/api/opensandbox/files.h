/* What the dialect's file routes share. Each is there twice: plain, and as another user. */
#pragma once

#include "execd/api/job.h"
#include "execd/fs/place.h"

#define AS_USER "/v1/filesystem/{uid}/{gid}"

/* The first member of each route's arguments. */
struct file_scope {
    struct strings env;
    const char *cwd;
};

/* A key of a request's object, with the dialect's Perm. */
struct permission {
    const char *path;
    const char *owner, *group;
    uint64_t mode;
};

#define PERMISSION_FIELDS                                                                          \
    FIELD("owner", STRING, struct permission, owner),                                              \
        FIELD("group", STRING, struct permission, group),                                          \
        FIELD("mode", UINT, struct permission, mode, .max = 7777)

/* Defines NAME[0] and NAME[1]. */
#define FILE_ROUTES(name, method, pattern, ...)                                                    \
    const struct route name[] = {{method, pattern, __VA_ARGS__},                                   \
                                 {method, AS_USER pattern, __VA_ARGS__}}

/* job_new, as the user of the route's prefix, with the scope in `args` filled in. */
void *scoped_job_new(struct call *call, const void *args, const struct job_kind *kind,
                     struct error *err);
/* In a step: from a path as sent to an absolute, tidy one, in the arena. */
int scope_expand(const struct job *job, struct arena *arena, const char *given, const char **path,
                 struct error *err);
int scope_find(const struct job *job, struct arena *arena, const char *given, int flags,
               struct place *place, struct error *err);
int permission_resolve(const struct permission *permission, struct attributes *attributes,
                       struct error *err);
/* The dialect's Info, as an object. */
void info_write(struct buf *out, const char *path, const struct stat *info);

/* Replies 400 with a code that is particular to the route. */
int file_refuse(struct job *job, const char *code, const char *message);
int file_refuse_no_path(struct job *job);
/* For an error from the core. With `may_be_missing`, a missing file is the route's 404. */
int file_fail(bool may_be_missing, struct error *err);

extern const struct route routes_info[2], routes_delete_files[2], routes_permissions[2];
extern const struct route routes_move[2], routes_replace[2], routes_make_dirs[2];
extern const struct route routes_delete_dirs[2], routes_search[2], routes_list[2];
extern const struct route routes_download[2], routes_upload[2];
