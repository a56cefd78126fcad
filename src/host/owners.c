#include "owners.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "execd/base/proc.h"
#include "execd/base/utf8.h"
#include "execd/confine/identity.h"

/* A listener is mostly opened early, so a server's thousands of connections are left for last. */
#define FIRST_DESCRIPTORS 64
#define MAX_ANCESTORS 1024

struct search {
    struct port_table *table; /* by inode */
    size_t missing;
    struct arena arena;
    struct identity_loan loan;
};

static int compare_inodes(const void *a, const void *b)
{
    uint64_t left = ((const struct port_listener *)a)->inode;
    uint64_t right = ((const struct port_listener *)b)->inode;

    return (left > right) - (left < right);
}

/* 0 for anything else, with errno set if it cannot be seen. */
static uint64_t socket_inode(int dir, const char *name)
{
    static const char prefix[] = "socket:[";
    char target[40] = "";

    errno = 0;
    if (readlinkat(dir, name, target, sizeof target - 1) < 0 ||
        strncmp(target, prefix, strlen(prefix)) != 0)
        return 0;
    return strtoull(target + strlen(prefix), NULL, 10);
}

/* A server's workers inherit its socket, under the same number. */
static pid_t eldest_holder(pid_t pid, const char *fd, uint64_t inode)
{
    char path[64];
    struct task task;

    for (int i = 0; i < MAX_ANCESTORS && proc_task(pid, &task); i++, pid = task.parent) {
        (void)snprintf(path, sizeof path, "/proc/%d/fd/%.10s", task.parent, fd);
        if (socket_inode(AT_FDCWD, path) != inode)
            break;
    }
    return pid;
}

/* Returns whether it may look. */
static bool look_at(struct search *search, pid_t pid, size_t most)
{
    char path[32];

    (void)snprintf(path, sizeof path, "/proc/%d/fd", pid);
    DIR *dir = opendir(path);
    bool allowed = dir || errno != EACCES;
    for (const struct dirent *entry;
         dir && allowed && search->missing && most-- && (entry = readdir(dir));) {
        struct port_listener key = {.inode = socket_inode(dirfd(dir), entry->d_name)};
        allowed = errno != EACCES;
        struct port_listener *found =
            key.inode ? bsearch(&key, search->table->items, search->table->count, sizeof key,
                                compare_inodes)
                      : NULL;
        if (found && found->pid == OWNER_WANTED) {
            found->pid = eldest_holder(pid, entry->d_name, key.inode);
            search->missing--;
        }
    }
    if (dir)
        (void)closedir(dir);
    return allowed;
}

/* A container's root lacks CAP_SYS_PTRACE, but may look at a user's processes as that user. */
static void look_as_its_user(struct search *search, pid_t pid, size_t most)
{
    char path[32];
    struct stat info;

    (void)snprintf(path, sizeof path, "/proc/%d", pid);
    if (geteuid() != 0 || stat(path, &info) < 0 || info.st_uid == 0)
        return;
    struct identity user = {info.st_uid, info.st_gid, &info.st_gid, .group_count = 1};
    if (identity_borrow(&user, &search->arena, &search->loan) == 0)
        (void)look_at(search, pid, most);
    identity_return(&search->loan);
}

static void read_command(pid_t pid, char text[PORT_COMMAND_SIZE])
{
    size_t len = PORT_COMMAND_SIZE - 1;

    if (!proc_read(pid, "cmdline", text, PORT_COMMAND_SIZE))
        return;
    while (len && !text[len - 1])
        len--;
    text[len -= utf8_unfinished(text, len)] = '\0';
    while (len--) {
        if (!text[len])
            text[len] = ' ';
    }
}

static struct lineage lineage_of(pid_t pid)
{
    struct lineage lineage = {0};
    struct task task;

    for (int i = 0; i < MAX_ANCESTORS && !lineage.keeper && proc_task(pid, &task); i++) {
        lineage.mark = i ? lineage.mark : task.rss_limit;
        lineage.keeper = task.parent == getpid() ? pid : 0;
        pid = task.parent;
    }
    return lineage;
}

void owners_find(struct port_table *table)
{
    static const size_t rounds[] = {FIRST_DESCRIPTORS, SIZE_MAX};
    struct search search = {.table = table};
    scoped_buf struct buf pids = {0};

    for (size_t i = 0; i < table->count; i++)
        search.missing += table->items[i].pid == OWNER_WANTED;
    if (search.missing) {
        qsort(table->items, table->count, sizeof *table->items, compare_inodes);
        proc_list(&pids);
    }
    for (size_t round = 0; round < COUNT_OF(rounds); round++) {
        /* Whoever waits for a port has just started its server. */
        for (size_t i = pids.len / sizeof(pid_t); search.missing && i--;) {
            pid_t pid = ((const pid_t *)pids.data)[i];
            if (pid != getpid() && !look_at(&search, pid, rounds[round]))
                look_as_its_user(&search, pid, rounds[round]);
        }
    }
    arena_done(&search.arena);
    for (size_t i = 0; i < table->count; i++) {
        struct port_listener *each = &table->items[i];
        each->pid = max_of(each->pid, 0);
        if (each->pid) {
            read_command(each->pid, each->command);
            each->lineage = lineage_of(each->pid);
        }
    }
}
