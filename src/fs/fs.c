#include "execd/fs/fs.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "execd/base/codec.h"
#include "execd/base/proc.h"

static _Thread_local bool follows_by_text;

int fs_go_on(const struct fs *fs, struct error *err)
{
    return *fs->cancelled ? error_set(err, ERROR_INTERNAL, "cancelled") : 0;
}

struct fs fs_uncancelled(const struct fs *fs)
{
    static const atomic_bool never;

    return (struct fs){fs->policy, &never};
}

void fs_classify(struct error *err)
{
    switch (err->errnum) {
    case ENOTDIR:
        err->code = ERROR_NOT_FOUND;
        break;
    case EINVAL:
    case EISDIR:
    case ELOOP:
    case ENAMETOOLONG:
    case EILSEQ:
    case ENXIO:
        err->code = ERROR_INVALID_ARGUMENT;
        break;
    case EBUSY:
    case EEXIST:
    case EMLINK:
    case ENOTEMPTY:
    case ETXTBSY:
    case EXDEV:
        err->code = ERROR_CONFLICT;
        break;
    case EROFS:
        err->code = ERROR_FORBIDDEN;
        break;
    case EFBIG:
        err->code = ERROR_NO_SPACE;
        break;
    case EOPNOTSUPP:
        err->code = ERROR_UNSUPPORTED;
        break;
    default:
        break;
    }
}

int fs_need_regular(const char *path, mode_t mode, struct error *err)
{
    if (S_ISREG(mode))
        return 0;
    return error_invalid(err, "%.300s is %s", path,
                         S_ISDIR(mode) ? "a directory" : "not a regular file");
}

bool fs_vanished(int errnum)
{
    return errnum == ENOENT || errnum == ENOTDIR || errnum == ELOOP || errnum == ESRCH;
}

/* Replaces `*held` by the folder that `len` bytes of `path` name, from there or else from `dir`. */
static bool step_into(int *held, int dir, const char *path, size_t len, int flags)
{
    char part[PATH_MAX];

    errno = ENAMETOOLONG;
    if (!len || len >= sizeof part)
        return false;
    *(char *)mempcpy(part, path, len) = '\0';
    int next = openat(*held >= 0 ? *held : dir, part, O_PATH | O_DIRECTORY | O_CLOEXEC | flags);
    close_fd(held);
    return (*held = next) >= 0;
}

void fs_follow_by_text(bool wanted)
{
    follows_by_text = wanted;
}

int fs_read_link(int dir, const char *name, char target[PATH_MAX])
{
    ssize_t len = readlinkat(dir, name, target, PATH_MAX - 1);
    struct stat ignored;

    /* The kernel may have a rule against this link, as in a sticky folder. */
    if (len < 0 || (fstatat(dir, name, &ignored, 0) < 0 && errno == EACCES))
        return -1;
    target[len] = '\0';
    return 0;
}

/* Whether the name is the daemon's own folder in /proc, and `rest` more than anyone may read there.
 */
static bool is_daemons_own(int dir, const char *name, const char *rest)
{
    static const char *const public[] = {"mounts", "mountinfo", "status", "cgroup", "limits", NULL};
    struct statfs info;
    char task[48];
    uint64_t id;

    if (!decimal_parse(name, &id) || fstatfs(dir, &info) < 0 || info.f_type != PROC_SUPER_MAGIC ||
        choice_parse(public, rest) >= 0 || (strncmp(rest, "net", 3) == 0 && !strstr(rest, "..")))
        return false;
    (void)snprintf(task, sizeof task, "self/task/%.24s", name);
    bool own = faccessat(dir, task, F_OK, 0) == 0;
    errno = EACCES;
    return own;
}

static int open_by_text(int dir, const char *path, int flags)
{
    scoped_mem char *text = strdup(path);
    scoped_fd int held = -1;
    char target[PATH_MAX], *at = text;

    for (int links = 0; at;) {
        if (*at == '/' && !step_into(&held, dir, "/", 1, 0))
            return -1;
        char *name = at + strspn(at, "/"), *rest = name + strcspn(name, "/");
        bool last = !*rest;
        int from = held >= 0 ? held : dir;
        bool follows = *name && !(last && (flags & O_NOFOLLOW));
        at = last ? rest : rest + strspn(rest, "/");
        *rest = '\0';
        if (is_daemons_own(from, name, at))
            return -1;
        if (follows && fs_read_link(from, name, target) == 0) {
            char *joined = NULL;
            errno = ELOOP;
            if (++links > FS_MAX_LINKS ||
                asprintf(&joined, "%s%s%s", target, last ? "" : "/", at) < 0)
                return -1;
            free(text);
            at = text = joined;
            continue;
        }
        if (follows && errno == EACCES)
            return -1;
        if (last)
            return openat(from, *name ? name : ".", flags | O_NOFOLLOW | O_CLOEXEC);
        if (!step_into(&held, dir, name, strlen(name), O_NOFOLLOW))
            return -1;
    }
    return -1;
}

int fs_open(int dir, const char *path, int flags)
{
    scoped_fd int held = -1;

    if (follows_by_text)
        return open_by_text(dir, path, flags);

    while (strnlen(path, PATH_MAX) == PATH_MAX) {
        const char *slash = memrchr(path, '/', PATH_MAX - 1);
        if (!step_into(&held, dir, path, slash ? (size_t)(slash - path) : 0, 0))
            return -1;
        path = slash + strspn(slash, "/");
    }
    return openat(held >= 0 ? held : dir, held >= 0 && !*path ? "." : path, flags | O_CLOEXEC);
}

int fs_open_beneath(int dir, const char *path, size_t len)
{
    scoped_fd int held = -1;

    for (size_t at = 0, part; at < len; at += part + 1) {
        part = min_of(strcspn(path + at, "/"), len - at);
        if (part && !step_into(&held, dir, path + at, part, O_NOFOLLOW))
            return -1;
    }
    return held >= 0 ? move_fd(&held) : fcntl(dir, F_DUPFD_CLOEXEC, 0);
}

int fs_check_access(int dir, const char *name, int wanted)
{
    /* Not libc's, which may stand in for the call by forking. */
    if (syscall(SYS_faccessat2, dir, name, wanted, AT_EACCESS) == 0)
        return 0;
    /* Old container runtimes refuse the calls that they do not know. */
    errno = errno == EPERM ? ENOSYS : errno;
    return -1;
}

const char *fs_fd_path(int fd, char path[FD_PATH_SIZE])
{
    static atomic_bool usable;

    if (!atomic_load(&usable) && !proc_usable())
        return NULL;
    atomic_store(&usable, true);
    (void)snprintf(path, FD_PATH_SIZE, "/proc/self/fd/%d", fd);
    return path;
}

const char *fs_tidy(struct arena *arena, const char *path)
{
    char *tidy = arena_alloc(arena, strlen(path) + 1, 1), *to = tidy;

    for (; tidy && *path; path++) {
        if (*path != '/' || (path[1] != '/' && (path[1] || to == tidy)))
            *to++ = *path;
    }
    return tidy;
}
