/* Emptying and removing cgroups. */
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>

#include "cgroup_internal.h"
#include "execd/base/fd.h"

/* A command that runs as root can make cgroups in its own. */
#define MAX_DEPTH 64
#define MAX_PID_LIST_BYTES (32 * MIB)

int cgroup_open(int dir, const char *name)
{
    return openat(dir, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

int cgroup_members(int dir, struct buf *out, struct error *err)
{
    scoped_buf struct buf text = {0};
    char *at = fd_read_file(dir, "cgroup.procs", MAX_PID_LIST_BYTES, &text, err);

    if (!at)
        return error_wrap(err, "cgroup.procs");
    for (const char *line; (line = strsep(&at, "\n"));) {
        pid_t pid = (pid_t)strtol(line, NULL, 10);
        if (pid > 0)
            buf_add(out, &pid, sizeof pid);
    }
    return out->failed ? error_no_memory(err) : 0;
}

void cgroup_kill_members(int dir)
{
    scoped_buf struct buf members = {0};
    struct error ignored;

    if (fd_write_text(dir, "cgroup.kill", "1") == 0)
        return;
    /* Otherwise a fork bomb fills each place that a kill has freed. */
    (void)fd_write_text(dir, "pids.max", "0");
    (void)cgroup_members(dir, &members, &ignored);
    for (size_t i = 0; i < members.len / sizeof(pid_t); i++)
        (void)kill(((pid_t *)members.data)[i], SIGKILL);
}

static DIR *open_listing(int parent, const char *name)
{
    scoped_fd int fd = cgroup_open(parent, name);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);

    if (listing)
        (void)move_fd(&fd);
    return listing;
}

static const char *next_child(DIR *listing)
{
    for (const struct dirent *entry; (entry = readdir(listing));) {
        const char *name = entry->d_name;
        if (entry->d_type == DT_DIR && strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
            return name;
    }
    return NULL;
}

static bool remove_empty(int parent, const char *name)
{
    return unlinkat(parent, name, AT_REMOVEDIR) == 0 || errno != EBUSY;
}

static bool clear(int parent, const char *name, int depth) // NOLINT(misc-no-recursion): bounded
{
    if (remove_empty(parent, name))
        return true;
    DIR *listing = depth < MAX_DEPTH ? open_listing(parent, name) : NULL;
    if (!listing)
        return false;
    cgroup_kill_members(dirfd(listing));
    for (const char *child; (child = next_child(listing));)
        (void)clear(dirfd(listing), child, depth + 1);
    (void)closedir(listing);
    return remove_empty(parent, name);
}

bool cgroup_clear(int parent, const char *name)
{
    return clear(parent, name, 0);
}

bool cgroup_has_children(int dir, const char *except)
{
    DIR *listing = open_listing(dir, ".");
    const char *child = NULL;

    if (!listing)
        return true;
    while ((child = next_child(listing)) && strcmp(child, except) == 0)
        ;
    bool found = child != NULL;
    (void)closedir(listing);
    return found;
}

static bool is_commands(const char *name)
{
    size_t len = strlen(CGROUP_PREFIX);

    return strncmp(name, CGROUP_PREFIX, len) == 0 &&
           strlen(name + len) == 2 * CGROUP_RANDOM_BYTES &&
           strspn(name + len, "0123456789abcdef") == 2 * CGROUP_RANDOM_BYTES;
}

bool cgroup_clear_stale(const struct cgroup_home homes[LIMIT_COUNT])
{
    bool pending = false;

    for (int i = 0; i < LIMIT_COUNT; i++) {
        DIR *listing = homes[i].version ? open_listing(AT_FDCWD, homes[i].path) : NULL;
        if (!listing)
            continue;
        for (const char *child; (child = next_child(listing));) {
            scoped_fd int fd = is_commands(child) ? cgroup_open(dirfd(listing), child) : -1;
            if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
                pending |= !cgroup_clear(dirfd(listing), child);
        }
        (void)closedir(listing);
    }
    return pending;
}
