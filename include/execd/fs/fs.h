/*
 * What all file work shares. Everything in this folder may block, so it runs on a worker, between
 * actor_enter and actor_leave. Paths are bytes, and may be longer than PATH_MAX.
 */
#pragma once

#include <limits.h>
#include <stdatomic.h>

#include "execd/confine/policy.h"

/* What is read or written in one call. */
#define FS_BLOCK_BYTES (128 * KIB)

/* Borrowed for as long as the work lasts. */
struct fs {
    const struct policy *policy;
    const atomic_bool *cancelled;
};

/* Fails once nobody waits for the result. Long work asks often. */
int fs_go_on(const struct fs *fs, struct error *err);

/* For what must be finished even then. */
struct fs fs_uncancelled(const struct fs *fs);

void fs_classify(struct error *err);
/* error_errno, with the codes that an errno has when a path is behind it. */
#define fs_errno(err, ...) (error_record_errno(err, __VA_ARGS__), fs_classify(err), error_failure())

int fs_need_regular(const char *path, mode_t mode, struct error *err);
/* Whether a name that was listed has since gone, or become something else. */
bool fs_vanished(int errnum);

/*
 * The kernel opens the daemon's folder in /proc to all its threads, and the links there lead past
 * closed folders. So for a thread that acts for a user, fs_open follows links by their text and
 * keeps out of that folder.
 */
void fs_follow_by_text(bool wanted);
/* Reads a link that may be followed. Returns -1 with errno set. */
int fs_read_link(int dir, const char *name, char target[PATH_MAX]);
#define FS_MAX_LINKS 40

/* Flags for a folder that is to be read, and must not be a link. */
#define OPEN_FOLDER (O_RDONLY | O_DIRECTORY | O_NOFOLLOW)
/* open(2) with close-on-exec, for a path of any length. Returns -1 with errno set. */
int fs_open(int dir, const char *path, int flags);
/* Opens the folder that the first `len` bytes of `path` name, as O_PATH, and follows no link. */
int fs_open_beneath(int dir, const char *path, size_t len);
/* access(2) as the thread's effective user. ENOSYS where the kernel cannot tell. */
int fs_check_access(int dir, const char *name, int wanted);
#define FD_PATH_SIZE 32
/* The path under /proc that leads to what `fd` has open, or NULL if there is no /proc. */
const char *fs_fd_path(int fd, char path[FD_PATH_SIZE]);
/* A copy without repeated and trailing slashes. */
const char *fs_tidy(struct arena *arena, const char *path);
