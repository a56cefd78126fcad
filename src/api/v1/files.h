/* What the native file routes share. */
#pragma once

#include "execd/api/job.h"
#include "execd/fs/place.h"

/* The first member of each route's arguments. */
struct file_args {
    const char *user;
    const char *path; /* from the route: absolute and tidy */
};

#define USER_FIELD(record) FIELD("user", STRING, record, file.user)

/* entry.c */
/* job_new, as the user that `args` names, with its path filled in. */
void *file_job_new(struct call *call, const void *args, const struct job_kind *kind,
                   struct error *err);
/* "0644" or "644". NULL leaves `*mode`. */
int mode_parse(const char *text, mode_t *mode, struct error *err);
/* As `key`, and where it is not UTF-8 also as `base64_key`. */
void path_write(struct buf *out, const char *key, const char *base64_key, const char *path);
/* The members of an entry, into an object that is open. `dir` and `name` are for a link's target.
 */
void entry_write(struct buf *out, const char *path, const struct stat *info, int dir,
                 const char *name);
/* Opens the reply with the place's entry, and adds a file's ETag. */
void entry_open_reply(struct job *job, const struct place *place);
int entry_reply(struct job *job, const struct place *place, int status);

extern const struct route route_read_file, route_write_file, route_edit_file;
extern const struct route route_delete_file, route_stat, route_change_stat, route_move, route_mkdir;
extern const struct route route_list_dir, route_grep, route_pack, route_unpack, route_watch;
