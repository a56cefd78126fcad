#include "tree.h"

#include <dirent.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "execd/base/codec.h"
#include "execd/base/random.h"

#define CHASE_ROUNDS 3
#define CHASE_PIDS 32
#define MAX_NEW_PIDS 256
/* The pids may have gone all the way round between two looks. */
#define SEARCH_EVERY_LOOKS 100

int tree_make_mark(uint64_t *mark, struct error *err)
{
    uint64_t random;

    if (random_fill(&random, sizeof random, err) < 0)
        return -1;
    /* Whole KiB, so that it survives a shell's saving and restoring of `ulimit -m`. */
    *mark = UINT64_C(1) << 62 | random >> 14 << 10;
    return 0;
}

void tree_take_mark(uint64_t mark)
{
    struct rlimit limit;

    /* The hard limit stays, so that `ulimit -m unlimited` does not begin to fail. */
    if (mark && getrlimit(RLIMIT_RSS, &limit) == 0)
        (void)setrlimit(RLIMIT_RSS, &(struct rlimit){mark, limit.rlim_max});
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

static bool signal_group(const struct task *task, int signal)
{
    errno = ESRCH;
    /* kill(-1) and kill(0) mean far more than a group. */
    return task->group > 1 && kill(-task->group, signal) == 0;
}

/* A zombie that is not ours to reap may stay for ever. */
static bool bears(const struct task *task, uint64_t mark)
{
    return mark && task->rss_limit == mark && (task->state != 'Z' || task->threads > 1);
}

static bool is_root(const struct tree_filter *filter, const struct task *task, pid_t self)
{
    for (size_t i = 0; i < filter->root_count; i++) {
        const struct tree_root *root = &filter->roots[i];
        if ((task->parent == root->keeper && (!root->session || task->session == root->session)) ||
            bears(task, root->mark))
            return true;
    }
    return bears(task, filter->mark) || (!filter->roots && task->parent == self);
}

static bool is_wanted(const struct tree_filter *filter, pid_t group)
{
    for (size_t i = 0; i < filter->root_count; i++) {
        if (group == filter->roots[i].skip_group)
            return false;
    }
    return group != filter->skip_group && (!filter->group || group == filter->group);
}

/* In a busy sandbox, a listing of /proc is stale before it has been read. The newest pids are not.
 */
static void kill_newest_roots(const struct tree_filter *filter, pid_t self, pid_t own_session)
{
    struct task task;

    for (int round = 0; round < CHASE_ROUNDS; round++) {
        pid_t newest = proc_newest_pid();
        for (pid_t pid = newest; pid > 0 && pid > newest - CHASE_PIDS; pid--) {
            if (proc_task(pid, &task) && task.session != own_session &&
                is_root(filter, &task, self))
                (void)signal_group(&task, SIGKILL);
        }
    }
}

/*
 * With `kill_roots`, those are killed as they are found, which catches one that keeps forking and
 * exiting to outrun the scan. If any may have been missed, `members` is marked as failed.
 */
static void find_members(const struct tree_filter *filter, bool kill_roots, struct buf *members)
{
    scoped_buf struct buf rest = {0};
    pid_t self = getpid(), own_session = getsid(0);
    bool missed = false;

    errno = 0;
    DIR *proc = proc_usable() ? opendir("/proc") : NULL;
    if (!proc) {
        members->failed |= errno_is_fault(errno);
        return;
    }
    if (kill_roots)
        kill_newest_roots(filter, self, own_session);
    for (const struct dirent *entry; (errno = 0, entry = readdir(proc));) {
        struct task task;
        uint64_t pid;
        if (!decimal_parse(entry->d_name, &pid) || !proc_task((pid_t)pid, &task)) {
            missed |= errno_is_fault(errno);
            continue;
        }
        if (task.session == own_session)
            continue;
        bool root = is_root(filter, &task, self);
        if (root && kill_roots)
            (void)signal_group(&task, SIGKILL);
        buf_add(root ? members : &rest, &task, sizeof task);
    }
    missed |= errno_is_fault(errno) || rest.failed;
    (void)closedir(proc);

    struct tasks others = sorted(&rest, compare_parents);
    for (size_t i = 0; i < tasks_of(members).count; i++)
        adopt_children(others, tasks_of(members).items[i].pid, members);
    members->failed |= missed;
}

struct tasks tree_members(uint64_t mark, struct buf *found)
{
    find_members(&(struct tree_filter){.mark = mark}, false, found);
    return tasks_of(found);
}

static bool has_member(struct tasks members, pid_t pid)
{
    for (size_t i = 0; i < members.count; i++) {
        if (members.items[i].pid == pid)
            return true;
    }
    return false;
}

struct tasks tree_members_again(uint64_t mark, struct tree_memory *memory)
{
    /* From the look before last, since a pid is given out a moment before /proc shows it. */
    pid_t from = memory->newest_pids[0], newest = proc_newest_pid(), self = getpid();
    scoped_buf struct buf before = memory->found;
    struct buf *found = &memory->found;
    struct task task;

    *memory = (struct tree_memory){{0}, {memory->newest_pids[1], newest}, memory->looks + 1};
    if (mark || !from || newest < from || newest - from > MAX_NEW_PIDS ||
        memory->looks % SEARCH_EVERY_LOOKS == 0)
        return tree_members(mark, found);
    for (size_t i = 0; i < tasks_of(&before).count; i++) {
        const struct task *member = &tasks_of(&before).items[i];
        if (proc_task(member->pid, &task) && task.start_ticks == member->start_ticks)
            buf_add(found, &task, sizeof task);
    }
    for (pid_t pid = from + 1; pid <= newest; pid++) {
        if (!has_member(tasks_of(found), pid) && proc_task(pid, &task) && !task.is_thread &&
            (task.parent == self || has_member(tasks_of(found), task.parent)))
            buf_add(found, &task, sizeof task);
    }
    return tasks_of(found);
}

bool tree_still_is(const struct task *member)
{
    struct task now;

    /* It was, a moment ago. */
    if (!proc_task(member->pid, &now))
        return errno_is_fault(errno);
    return now.start_ticks == member->start_ticks && now.group == member->group;
}

bool tree_signal_group(const struct task *member, int signal)
{
    if (tree_still_is(member))
        return signal_group(member, signal);
    errno = ESRCH;
    return false;
}

int tree_signal(const struct tree_filter *filter, int signal)
{
    scoped_buf struct buf found = {0};
    pid_t last_group = 0;
    int count = 0;

    find_members(filter, signal == SIGKILL && !filter->group, &found);
    struct tasks members = sorted(&found, compare_groups);
    for (size_t i = 0; i < members.count; i++) {
        const struct task *member = &members.items[i];
        if (!is_wanted(filter, member->group))
            continue;
        count++;
        if (member->group == last_group || !tree_signal_group(member, signal))
            continue;
        /* A stopped process would see the request to end only when it is too late. */
        if (signal == SIGTERM && !filter->group)
            (void)signal_group(member, SIGCONT);
        last_group = member->group;
    }
    return !count && found.failed ? -1 : count;
}

static uint64_t peak_memory_bytes(pid_t pid)
{
    char text[4 * KIB];
    uint64_t kib = 0;

    if (proc_read(pid, "status", text, sizeof text))
        (void)labelled_number(text, "VmHWM:", &kib);
    return kib * KIB;
}

struct process_usage tree_measure(uint64_t mark)
{
    scoped_buf struct buf found = {0};
    struct tasks members = tree_members(mark, &found);
    struct process_usage usage = {0};
    uint64_t ticks = 0;
    for (size_t i = 0; i < members.count; i++) {
        uint64_t peak = peak_memory_bytes(members.items[i].pid);
        usage.peak_memory_bytes = max_of(usage.peak_memory_bytes, peak);
        ticks += members.items[i].cpu_ticks;
    }
    usage.cpu_ms = ticks * 1000 / (uint64_t)sysconf(_SC_CLK_TCK);
    return usage;
}
