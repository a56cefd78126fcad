/* Paths and entries as the native API shows them. */
#include <limits.h>
#include <string.h>

#include "execd/base/clock.h"
#include "execd/base/codec.h"
#include "execd/base/json_writer.h"
#include "execd/fs/etag.h"
#include "execd/fs/names.h"
#include "files.h"

void *file_job_new(struct call *call, const void *args, const struct job_kind *kind,
                   struct error *err)
{
    struct file_args *file = (struct file_args *)args;
    const char *path = call->params[0];

    if (path && !(file->path = fs_tidy(&call->memory->arena, *path ? path : "/"))) {
        (void)error_no_memory(err);
        return NULL;
    }
    struct job *job = job_new(call, args, kind, err);
    if (job)
        job->actor.user = file->user;
    return job;
}

int mode_parse(const char *text, mode_t *mode, struct error *err)
{
    if (!text)
        return 0;
    size_t len = strspn(text, "01234567");
    if (text[len] || len < 3 || len > 5 || strtoul(text, NULL, 8) > 07777)
        return error_invalid(err, "mode must be three or four octal digits, as in \"0644\"");
    *mode = (mode_t)strtoul(text, NULL, 8);
    return 0;
}

void path_write(struct buf *out, const char *key, const char *base64_key, const char *path)
{
    json_open(out, key, '"');
    bool lossy = json_escape(out, path, strlen(path));
    json_close(out, '"');
    if (lossy) {
        json_open(out, base64_key, '"');
        base64_encode(out, path, strlen(path));
        json_close(out, '"');
    }
}

void entry_write(struct buf *out, const char *path, const struct stat *info, int dir,
                 const char *name)
{
    char mode[5] = "", target[PATH_MAX];

    for (int digit = 0; digit < 4; digit++)
        mode[digit] = (char)('0' + (info->st_mode >> 3 * (3 - digit) & 7));
    path_write(out, "path", "path_base64", path);
    json_string(out, "type", type_name(info->st_mode));
    json_uint(out, "size_bytes", (uint64_t)info->st_size);
    json_string(out, "mode", mode);
    json_string(out, "owner", owner_name(info->st_uid));
    json_string(out, "group", group_name(info->st_gid));
    json_time(out, "modified_at", clock_ms_of(info->st_mtim));
    ssize_t len = S_ISLNK(info->st_mode) ? readlinkat(dir, name, target, sizeof target - 1) : -1;
    if (len >= 0) {
        target[len] = '\0';
        path_write(out, "target", "target_base64", target);
    } else if (S_ISLNK(info->st_mode) && errno_is_fault(errno)) {
        out->failed = true;
    }
}

void entry_open_reply(struct job *job, const struct place *place)
{
    char tag[ETAG_SIZE];

    if (S_ISREG(place->info.st_mode))
        job_add_header(job, "ETag", etag_of(&place->info, tag));
    json_open(&job->out, NULL, '{');
    entry_write(&job->out, place->path, &place->info, place->dir, place->name);
}

int entry_reply(struct job *job, const struct place *place, int status)
{
    entry_open_reply(job, place);
    json_close(&job->out, '}');
    return job_reply_json(job, status);
}
