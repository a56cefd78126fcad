/* Finds the daemon's own cgroups in the file system. */
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>

#include "cgroup_internal.h"
#include "execd/base/fd.h"

#define MAX_TABLE_BYTES (16 * MIB)

const char *const cgroup_controllers[CGROUP_HOME_COUNT] = {"memory", "cpu", "pids", "cpuacct"};

/* What is being looked for, for one controller. */
struct search {
    int version;
    const char *own; /* the path within the hierarchy */
    char found[PATH_MAX];
};

bool cgroup_lists(const char *list, const char *separators, const char *word)
{
    for (size_t len; *(list += strspn(list, separators)); list += len) {
        len = strcspn(list, separators);
        if (len == strlen(word) && memcmp(list, word, len) == 0)
            return true;
    }
    return false;
}

/* Lines are "4:cpu,cpuacct:/path", and "0::/path" for version 2, which has what is left. */
static void read_memberships(char *table, struct search searches[CGROUP_HOME_COUNT])
{
    for (char *line; (line = strsep(&table, "\n"));) {
        (void)strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (!line)
            continue;
        char *last = strrchr(line, '/');
        /* Whoever started us was moved there by an earlier daemon. */
        if (!*controllers && last && strcmp(last + 1, CGROUP_LEAF) == 0)
            last[last == line] = '\0';
        for (int i = 0; i < CGROUP_HOME_COUNT; i++) {
            if (*controllers ? cgroup_lists(controllers, ",", cgroup_controllers[i])
                             : !searches[i].version) {
                searches[i].version = *controllers ? 1 : 2;
                searches[i].own = line;
            }
        }
    }
}

/* The kernel writes a space in a path as \040. */
static char *unescape(char *path)
{
    char *to = path;

    for (const char *from = path; *from; to++) {
        bool escaped = *from == '\\' && strspn(from + 1, "01234567") >= 3;
        *to = (char)(escaped ? (from[1] - '0') * 64 + (from[2] - '0') * 8 + from[3] - '0' : *from);
        from += escaped ? 4 : 1;
    }
    *to = '\0';
    return path;
}

/* `root` is the part of the hierarchy that is mounted at `point`. */
static void try_mount(struct search *search, const char *root, const char *point)
{
    size_t len = root[1] ? strlen(root) : 0;
    char path[PATH_MAX];
    struct statfs info;

    if (strncmp(search->own, root, len) != 0 || (search->own[len] && search->own[len] != '/') ||
        strncmp(search->own + len, "/..", 3) == 0)
        return;
    const char *rest = strcmp(search->own + len, "/") == 0 ? "" : search->own + len;
    /* Something else may have been mounted over it. */
    if (snprintf(path, sizeof path, "%s%s", point, rest) < PATH_MAX && statfs(path, &info) == 0 &&
        info.f_type == (search->version == 1 ? CGROUP_SUPER_MAGIC : CGROUP2_SUPER_MAGIC) &&
        (!*search->found || !(info.f_flags & ST_RDONLY)))
        memcpy(search->found, path, sizeof path);
}

/* Lines are "id parent device root point options ... - type source options". */
static void read_mounts(char *table, struct search searches[CGROUP_HOME_COUNT])
{
    for (char *line; (line = strsep(&table, "\n"));) {
        char *tail = strstr(line, " - cgroup"), *words[5];
        if (!tail)
            continue;
        int version = tail[strlen(" - cgroup")] == '2' ? 2 : 1;
        const char *options = strrchr(tail, ' ') + 1;
        for (size_t i = 0; i < COUNT_OF(words); i++)
            words[i] = strsep(&line, " ");
        if (!line)
            continue;
        const char *root = unescape(words[3]), *point = unescape(words[4]);
        for (int i = 0; i < CGROUP_HOME_COUNT; i++) {
            if (searches[i].version == version &&
                (version == 2 || cgroup_lists(options, ",", cgroup_controllers[i])))
                try_mount(&searches[i], root, point);
        }
    }
}

int cgroup_find_homes(struct arena *arena, struct cgroup_home homes[CGROUP_HOME_COUNT],
                      struct error *err)
{
    scoped_buf struct buf memberships = {0};
    scoped_buf struct buf mounts = {0};
    struct search searches[CGROUP_HOME_COUNT] = {0};
    struct error ignored;

    read_memberships(
        fd_read_file(AT_FDCWD, "/proc/self/cgroup", MAX_TABLE_BYTES, &memberships, &ignored),
        searches);
    read_mounts(fd_read_file(AT_FDCWD, "/proc/self/mountinfo", MAX_TABLE_BYTES, &mounts, &ignored),
                searches);
    for (int i = 0; i < CGROUP_HOME_COUNT; i++) {
        const struct search *search = &searches[i];
        homes[i] = (struct cgroup_home){.path = "no cgroup file system with that controller is "
                                                "mounted, or /proc does not show one"};
        if (*search->found)
            homes[i] = (struct cgroup_home){search->version,
                                            arena_copy(arena, search->found, strlen(search->found)),
                                            strcmp(search->own, "/") == 0};
        if (!homes[i].path)
            return error_no_memory(err);
    }
    return 0;
}
