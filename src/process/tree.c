#include "tree.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "execd/base/buf.h"
#include "execd/base/codec.h"

/* Fields of /proc/PID/stat, as proc(5) numbers them. */
enum {
    STAT_PARENT = 4,
    STAT_GROUP = 5,
    STAT_SESSION = 6,
    STAT_FIRST_CPU = 14,
    STAT_LAST_CPU = 17,
    STAT_START = 22,
};

struct task {
    pid_t pid, parent, group, session;
    uint64_t cpu_ticks, start_ticks;
};

struct tasks {
    struct task *items;
    size_t count;
};

static bool read_proc(pid_t pid, const char *name, char *text, size_t size)
{
    char path[64];

    (void)snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    scoped_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t got = fd < 0 ? -1 : read(fd, text, size - 1);
    if (got <= 0)
        return false;
    text[got] = '\0';
    return true;
}

static bool read_task(pid_t pid, struct task *task)
{
    char text[1024];
    long long fields[STAT_START + 1] = {0};

    /* The name may hold anything, so count from its last bracket: ") S 1 2 3". */
    char *at = read_proc(pid, "stat", text, sizeof text) ? strrchr(text, ')') : NULL;
    if (!at || strlen(at) < 3)
        return false;
    at += 3;
    for (int field = STAT_PARENT; field <= STAT_START; field++)
        fields[field] = strtoll(at, &at, 10);
    *task = (struct task){.pid = pid,
                          .parent = (pid_t)fields[STAT_PARENT],
                          .group = (pid_t)fields[STAT_GROUP],
                          .session = (pid_t)fields[STAT_SESSION],
                          .start_ticks = (uint64_t)fields[STAT_START]};
    for (int field = STAT_FIRST_CPU; field <= STAT_LAST_CPU; field++)
        task->cpu_ticks += (uint64_t)fields[field];
    return true;
}

/* The /proc of another pid namespace would name the wrong processes. */
bool tree_searchable(void)
{
    char self[24] = "";
    uint64_t pid;

    return readlink("/proc/self", self, sizeof self - 1) > 0 && decimal_parse(self, &pid) &&
           (pid_t)pid == getpid();
}

bool tree_holds_group(pid_t group)
{
    siginfo_t info;

    return waitid(P_PGID, (id_t)group, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

static int compare_parents(const void *a, const void *b)
{
    return ((const struct task *)a)->parent - ((const struct task *)b)->parent;
}

static int compare_groups(const void *a, const void *b)
{
    return ((const struct task *)a)->group - ((const struct task *)b)->group;
}

static struct tasks tasks_of(const struct buf *buf)
{
    return (struct tasks){(struct task *)buf->data, buf->len / sizeof(struct task)};
}

static struct tasks sorted(struct buf *buf, int (*compare)(const void *, const void *))
{
    struct tasks tasks = tasks_of(buf);

    if (tasks.count)
        qsort(tasks.items, tasks.count, sizeof(struct task), compare);
    return tasks;
}

/* Moves the children of `parent` to `members`. Each moves once, so a stale cycle cannot loop. */
static void adopt_children(struct tasks others, pid_t parent, struct buf *members)
{
    size_t low = 0;

    for (size_t high = others.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (others.items[middle].parent < parent)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low < others.count && others.items[low].parent == parent; low++) {
        if (others.items[low].pid)
            buf_add(members, &others.items[low], sizeof(struct task));
        others.items[low].pid = 0;
    }
}

static void signal_group(const struct task *task, int signal)
{
    /* kill(-1) and kill(0) mean far more than a group. */
    if (task->group > 1)
        (void)kill(-task->group, signal);
}

static bool is_root(const struct tree_filter *filter, const struct task *task, pid_t self)
{
    for (size_t i = 0; i < filter->root_count; i++) {
        if (task->parent == filter->roots[i].keeper)
            return true;
    }
    return !filter->roots && task->parent == self &&
           (!filter->session || task->session == filter->session);
}

static bool is_wanted(const struct tree_filter *filter, pid_t group)
{
    for (size_t i = 0; i < filter->root_count; i++) {
        if (group == filter->roots[i].skip_group)
            return false;
    }
    return group != filter->skip_group && (!filter->group || group == filter->group);
}

/*
 * With `kill_roots`, those are killed as they are found, which catches one that keeps forking and
 * exiting to outrun the scan.
 */
static void find_members(const struct tree_filter *filter, bool kill_roots, struct buf *members)
{
    scoped_buf struct buf rest = {0};
    pid_t self = getpid(), own_session = getsid(0);
    DIR *proc = tree_searchable() ? opendir("/proc") : NULL;

    if (!proc)
        return;
    for (const struct dirent *entry; (entry = readdir(proc));) {
        struct task task;
        uint64_t pid;
        if (!decimal_parse(entry->d_name, &pid) || !read_task((pid_t)pid, &task) ||
            task.session == own_session)
            continue;
        bool root = is_root(filter, &task, self);
        if (root && kill_roots)
            signal_group(&task, SIGKILL);
        buf_add(root ? members : &rest, &task, sizeof task);
    }
    (void)closedir(proc);

    struct tasks others = sorted(&rest, compare_parents);
    for (size_t i = 0; i < tasks_of(members).count; i++)
        adopt_children(others, tasks_of(members).items[i].pid, members);
}

size_t tree_signal(const struct tree_filter *filter, int signal)
{
    scoped_buf struct buf found = {0};
    pid_t last_group = 0;
    size_t count = 0;

    find_members(filter, signal == SIGKILL && !filter->group, &found);
    struct tasks members = sorted(&found, compare_groups);
    for (size_t i = 0; i < members.count; i++) {
        const struct task *member = &members.items[i];
        struct task now;
        if (!is_wanted(filter, member->group))
            continue;
        count++;
        /* A scan takes time: make sure that the pid still is that process, in that group. */
        if (member->group == last_group || !read_task(member->pid, &now) ||
            now.start_ticks != member->start_ticks || now.group != member->group)
            continue;
        signal_group(&now, signal);
        /* A stopped process would see the request to end only when it is too late. */
        if (signal == SIGTERM && !filter->group)
            signal_group(&now, SIGCONT);
        last_group = now.group;
    }
    return count;
}

static uint64_t peak_memory_bytes(pid_t pid)
{
    static const char label[] = "\nVmHWM:";
    char text[4096];
    const char *line = read_proc(pid, "status", text, sizeof text) ? strstr(text, label) : NULL;

    return line ? strtoull(line + sizeof label - 1, NULL, 10) * KIB : 0;
}

struct process_usage tree_measure(void)
{
    scoped_buf struct buf found = {0};
    struct process_usage usage = {0};
    uint64_t ticks = 0;

    find_members(&(struct tree_filter){0}, false, &found);
    struct tasks members = tasks_of(&found);
    for (size_t i = 0; i < members.count; i++) {
        uint64_t peak = peak_memory_bytes(members.items[i].pid);
        usage.peak_memory_bytes = max_of(usage.peak_memory_bytes, peak);
        ticks += members.items[i].cpu_ticks;
    }
    usage.cpu_ms = ticks * 1000 / (uint64_t)sysconf(_SC_CLK_TCK);
    return usage;
}
