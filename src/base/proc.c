#include "execd/base/proc.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "execd/base/codec.h"
#include "execd/base/fd.h"
#include "execd/base/util.h"

/* Fields of /proc/PID/stat, as proc(5) numbers them. */
enum {
    STAT_PARENT = 4,
    STAT_GROUP = 5,
    STAT_SESSION = 6,
    STAT_FIRST_CPU = 14,
    STAT_LAST_CPU = 17,
    STAT_THREADS = 20,
    STAT_START = 22,
    STAT_RESIDENT = 24,
    STAT_RSS_LIMIT = 25,
    STAT_EXIT_SIGNAL = 38,
};

/* The /proc of another pid namespace would name the wrong processes. */
bool proc_usable(void)
{
    char self[24] = "";
    uint64_t pid;

    return readlink("/proc/self", self, sizeof self - 1) > 0 && decimal_parse(self, &pid) &&
           (pid_t)pid == getpid();
}

pid_t proc_newest_pid(void)
{
    char text[128];
    const char *last =
        fd_read_text(AT_FDCWD, "/proc/loadavg", text, sizeof text) == 0 ? strrchr(text, ' ') : NULL;

    return last ? (pid_t)strtol(last, NULL, 10) : 0;
}

bool proc_read(pid_t pid, const char *name, char *text, size_t size)
{
    char path[64];

    (void)snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    errno = ESRCH; /* for an empty file */
    return fd_read_text(AT_FDCWD, path, text, size) == 0 && *text;
}

static int compare_pids(const void *a, const void *b)
{
    return *(const pid_t *)a - *(const pid_t *)b;
}

void proc_list(struct buf *pids)
{
    DIR *proc = proc_usable() ? opendir("/proc") : NULL;
    uint64_t number;

    if (!proc)
        return;
    for (const struct dirent *entry; (entry = readdir(proc));) {
        if (decimal_parse(entry->d_name, &number))
            buf_add(pids, &(pid_t){(pid_t)number}, sizeof(pid_t));
    }
    (void)closedir(proc);
    /* gVisor sorts them as text. */
    if (pids->len)
        qsort(pids->data, pids->len / sizeof(pid_t), sizeof(pid_t), compare_pids);
}

bool proc_task(pid_t pid, struct task *task)
{
    char text[1024];
    uint64_t fields[STAT_EXIT_SIGNAL + 1] = {0};

    /* The name may hold anything, so count from its last bracket: ") S 1 2 3". */
    char *at = proc_read(pid, "stat", text, sizeof text) ? strrchr(text, ')') : NULL;
    if (!at || strlen(at) < 3)
        return false;
    char state = at[2];
    at += 3;
    for (int field = STAT_PARENT; field <= STAT_EXIT_SIGNAL; field++)
        fields[field] = strtoull(at, &at, 10);
    *task = (struct task){.pid = pid,
                          .parent = (pid_t)fields[STAT_PARENT],
                          .group = (pid_t)fields[STAT_GROUP],
                          .session = (pid_t)fields[STAT_SESSION],
                          .state = state,
                          .is_thread = fields[STAT_EXIT_SIGNAL] == UINT64_MAX,
                          .start_ticks = fields[STAT_START],
                          .threads = fields[STAT_THREADS],
                          .resident_pages = fields[STAT_RESIDENT],
                          .rss_limit = fields[STAT_RSS_LIMIT]};
    for (int field = STAT_FIRST_CPU; field <= STAT_LAST_CPU; field++)
        task->cpu_ticks += fields[field];
    return true;
}

bool proc_has_signal(pid_t pid, const char *set, int signal)
{
    char text[4 * KIB];
    /* Past the first line, whose name may hold anything. */
    const char *line = proc_read(pid, "status", text, sizeof text) ? strchr(text, '\n') : NULL;

    line = line ? strstr(line, set) : NULL;
    return line && (strtoull(line + strlen(set), NULL, 16) >> (signal - 1) & 1);
}
