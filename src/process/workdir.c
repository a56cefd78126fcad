#include "workdir.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "execd/base/fd.h"
#include "execd/base/util.h"

/* Makes folders `depth` deep in the first `len` bytes of `base`, enters them and removes them. */
static int enter_removed_folders(const char *base, size_t len, size_t depth)
{
    char path[3 * PATH_MAX + 64] = "", *end = stpcpy(mempcpy(path, base, len), "/.execd-gone-");

    for (pid_t rest = getpid(); rest; rest /= 10)
        *end++ = (char)('0' + rest % 10);
    if (mkdir(path, 0700) < 0)
        return -1;
    const char *top = end;
    int result = 0;
    while (--depth && result == 0) {
        end = stpcpy(end, "/x");
        result = mkdir(path, 0700);
    }
    if (result == 0)
        result = chdir(path);
    for (; end >= top; end -= 2) {
        *end = '\0';
        (void)rmdir(path);
    }
    return result;
}

/* As deep as the original, so that `..` leads where it did or, failing that, to nothing. */
static int enter_stand_in(const char *path)
{
    static const char *const elsewhere[] = {"/tmp", "/var/tmp", "/dev/shm"};
    size_t depth = 0;

    for (size_t len = strnlen(path, PATH_MAX); len--;) {
        if (path[len] == '/' && enter_removed_folders(path, len, ++depth) == 0)
            return 0;
    }
    for (size_t i = 0; i < COUNT_OF(elsewhere); i++) {
        if (enter_removed_folders(elsewhere[i], strlen(elsewhere[i]), depth + 1) == 0)
            return 0;
    }
    errno = ENOENT;
    return -1;
}

/* Not a parent or the first directory: `rm -rf *` must find nothing. */
static int stand_in_for(const char *path)
{
    const char *const words[] = {"execd: the session's directory ", path,
                                 " is gone or closed; cd to another\n"};

    for (size_t i = 0; i < COUNT_OF(words); i++)
        (void)fd_write_all(STDERR_FILENO, words[i], strnlen(words[i], NAME_MAX));
    return enter_stand_in(path);
}

int workdir_enter(const char *path, enum cwd_rule rule)
{
    if (!path || rule == CWD_MAKE || chdir(path) == 0)
        return 0;
    return rule == CWD_MAY_BE_GONE ? stand_in_for(path) : -1;
}

int workdir_make(const char *path, enum cwd_rule rule)
{
    char part[PATH_MAX];

    if (!path || rule != CWD_MAKE)
        return 0;
    for (size_t len = 1; len <= strlen(path) && len < sizeof part; len++) {
        if (path[len] && path[len] != '/')
            continue;
        *(char *)mempcpy(part, path, len) = '\0';
        if (access(part, F_OK) < 0 && mkdir(part, 0777) < 0 && errno != EEXIST)
            return -1;
    }
    return chdir(path);
}
