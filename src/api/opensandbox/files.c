/* Paths, modes and errors as the dialect has them. */
#include "files.h"

#include <string.h>

#include "execd/base/clock.h"
#include "execd/base/codec.h"
#include "execd/base/env.h"
#include "execd/base/json_writer.h"
#include "execd/confine/account.h"
#include "execd/fs/names.h"
#include "execd/process/supervisor.h"
#include "expand.h"
#include "internal.h"

static bool is_id(const char *text)
{
    uint64_t id;

    return decimal_parse(text, &id) && id <= MAX_ID;
}

void *scoped_job_new(struct call *call, const void *args, const struct job_kind *kind,
                     struct error *err)
{
    const struct supervisor *supervisor = call->api->supervisor;
    struct file_scope *scope = (struct file_scope *)args;
    const char *uid = call->params[0], *gid = call->params[1], *user = NULL;

    *scope = (struct file_scope){supervisor_env(supervisor), .cwd = supervisor_cwd(supervisor)};
    if (uid) {
        *scope = (struct file_scope){.cwd = "/"};
        if (!is_id(uid) || !is_id(gid)) {
            (void)error_invalid(err, "uid and gid must be from 0 to %u", MAX_ID);
            return NULL;
        }
        if (!(user = arena_join(&call->memory->arena, uid, ':', gid))) {
            (void)error_no_memory(err);
            return NULL;
        }
    }
    /* The supervisor's may be replaced while the job runs, and a job that hangs outlives it. */
    scope->cwd = arena_copy(&call->memory->arena, scope->cwd, strlen(scope->cwd));
    if (!scope->cwd || !arena_keep_strings(&call->memory->arena, &scope->env)) {
        (void)error_no_memory(err);
        return NULL;
    }
    struct job *job = job_new(call, args, kind, err);
    if (job)
        job->actor.user = user;
    return job;
}

int scope_expand(const struct job *job, struct arena *arena, const char *given, const char **path,
                 struct error *err)
{
    const struct file_scope *scope = job->args;
    /* Under a policy's user, the daemon's own home would be the wrong one. */
    const char *home =
        job->actor.has_identity ? job->actor.identity.home : env_get(scope->env, "HOME");
    const char *expanded;

    if (expand_path(arena, given, scope->env, home, &expanded, err) < 0) {
        /* An undefined variable is no missing file. */
        err->code = err->code == ERROR_NOT_FOUND ? ERROR_INTERNAL : err->code;
        return -1;
    }
    if (*expanded != '/')
        expanded = arena_join(arena, scope->cwd, '/', expanded);
    char *tidy = expanded ? (char *)fs_tidy(arena, expanded) : NULL;
    if (!tidy)
        return error_no_memory(err);
    /* As Go's filepath.Abs does. A .. is left to the kernel, which knows about links. */
    for (char *dot = tidy; (dot = strstr(dot, "/.")); dot++) {
        while (strncmp(dot, "/./", 3) == 0)
            memmove(dot, dot + 2, strlen(dot + 2) + 1);
        if (strcmp(dot, "/.") == 0)
            dot[dot == tidy] = dot[1] = '\0';
    }
    *path = tidy;
    return 0;
}

int scope_find(const struct job *job, struct arena *arena, const char *given, int flags,
               struct place *place, struct error *err)
{
    const char *path;

    return scope_expand(job, arena, given, &path, err) < 0 ? -1
                                                           : place_find(place, path, flags, err);
}

int permission_resolve(const struct permission *permission, struct attributes *attributes,
                       struct error *err)
{
    *attributes = NO_ATTRIBUTES;
    /* Its decimal digits are the octal ones. */
    for (uint64_t rest = permission->mode, place = 1; rest; rest /= 10, place *= 8) {
        if (rest % 10 > 7)
            return error_invalid(err, "mode must have only the digits 0 to 7, as in 644");
        attributes->mode = (mode_t)((place > 1 ? attributes->mode : 0) + rest % 10 * place);
    }
    if (names_resolve(permission->owner, permission->group, attributes, err) == 0)
        return 0;
    error_recode(err, ERROR_INTERNAL);
    return -1;
}

void info_write(struct buf *out, const char *path, const struct stat *info)
{
    uint64_t mode = 0;

    for (int shift = 9; shift >= 0; shift -= 3)
        mode = mode * 10 + (info->st_mode >> shift & 7);
    json_open(out, NULL, '{');
    json_string(out, "path", path);
    json_string(out, "type", type_name(info->st_mode));
    json_uint(out, "size", (uint64_t)info->st_size);
    json_time(out, "modified_at", clock_ms_of(info->st_mtim));
    json_time(out, "created_at", clock_ms_of(info->st_ctim));
    json_string(out, "owner", owner_name(info->st_uid));
    json_string(out, "group", group_name(info->st_gid));
    json_uint(out, "mode", mode);
    json_close(out, '}');
}

int file_refuse(struct job *job, const char *code, const char *message)
{
    job->out.len = 0;
    error_open(&job->out, code, message);
    json_close(&job->out, '}');
    return job_reply_json(job, 400);
}

int file_refuse_no_path(struct job *job)
{
    return file_refuse(job, "MISSING_QUERY", "the query parameter path is required");
}

int file_fail(bool may_be_missing, struct error *err)
{
    /* The dialect has one answer for all that the kernel refuses. */
    if (err->errnum && err->code != ERROR_BUSY && !(may_be_missing && err->code == ERROR_NOT_FOUND))
        err->code = ERROR_INTERNAL;
    return -1;
}

static void reply_error(struct call *call, const struct error *err)
{
    if (err->code == ERROR_NOT_FOUND)
        opensandbox_reply_error(call, 404, "FILE_NOT_FOUND", err->message);
    else if (err->code == ERROR_RANGE_NOT_SATISFIABLE)
        opensandbox_reply_error(call, 416, "UNKNOWN", err->message);
    else if (err->code == ERROR_UNSUPPORTED) /* the switch to the user */
        opensandbox_reply_error(call, 503, "SERVICE_UNAVAILABLE", err->message);
    else
        opensandbox_dialect.reply_error(call, err);
}

#define BOTH(name) &(name)[0], &(name)[1]
static const struct route *const routes[] = {
    BOTH(routes_upload),       BOTH(routes_download),    BOTH(routes_info),
    BOTH(routes_list),         BOTH(routes_search),      BOTH(routes_replace),
    BOTH(routes_move),         BOTH(routes_permissions), BOTH(routes_make_dirs),
    BOTH(routes_delete_files), BOTH(routes_delete_dirs), NULL,
};

const struct dialect opensandbox_files_dialect = {
    .routes = routes, .lenient = true, .reply_error = reply_error};
