#include "workdir.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "execd/base/fd.h"
#include "execd/base/util.h"

static int enter_removed_folder(void)
{
    static const char *const parents[] = {"/tmp", "/var/tmp", "/dev/shm"};

    for (size_t i = 0; i < COUNT_OF(parents); i++) {
        char path[64] = "", *end = stpcpy(stpcpy(path, parents[i]), "/.execd-gone-");
        for (pid_t rest = getpid(); rest; rest /= 10)
            *end++ = (char)('0' + rest % 10);
        if (mkdir(path, 0700) < 0)
            continue;
        int entered = chdir(path);
        (void)rmdir(path);
        return entered;
    }
    return chdir("/proc");
}

/* Not a parent or the first directory: `rm -rf *` must find nothing. Nor an error, for ever. */
static int stand_in_for(const char *path)
{
    const char *const words[] = {"execd: the session's directory ", path,
                                 " is gone or closed; cd to another\n"};

    for (size_t i = 0; i < COUNT_OF(words); i++)
        (void)fd_write_all(STDERR_FILENO, words[i], strnlen(words[i], NAME_MAX));
    return enter_removed_folder();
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
