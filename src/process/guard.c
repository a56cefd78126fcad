#include "guard.h"

#include <sys/fsuid.h>
#include <sys/prctl.h>

#include "execd/base/clock.h"
#include "execd/base/codec.h"

#define POLL_MS 100

void guard_begin(struct guard *guard, const struct confinement_rules *rules,
                 const struct enforced *enforced)
{
    for (int limit = 0; limit < LIMIT_COUNT; limit++) {
        if (enforced->by[limit] == HOLD_POLL) {
            guard->polled[limit] = rules->limits[limit];
            guard->poll_at_ms = clock_now_ms() + POLL_MS;
        }
    }
}

uint64_t guard_deadline(const struct guard *guard)
{
    return guard->poll_at_ms ? guard->poll_at_ms : CLOCK_NEVER;
}

static uint64_t resident_bytes(const struct task *task)
{
    return task->resident_pages * (uint64_t)sysconf(_SC_PAGESIZE);
}

static bool read_sum(const char *text, const char *first, const char *second, uint64_t *bytes)
{
    uint64_t kib[2];

    if (!labelled_number(text, first, &kib[0]) || !labelled_number(text, second, &kib[1]))
        return false;
    *bytes = (kib[0] + kib[1]) * KIB;
    return true;
}

/* Without CAP_SYS_PTRACE, which containers lack, the file is open only to the process's own user.
 */
static bool read_rollup(pid_t pid, const char *status, char *text, size_t size)
{
    uint64_t uid, gid;

    if (proc_read(pid, "smaps_rollup", text, size))
        return true;
    if (!labelled_number(status, "Uid:", &uid) || !labelled_number(status, "Gid:", &gid))
        return false;
    (void)setfsgid((gid_t)gid);
    (void)setfsuid((uid_t)uid);
    bool read = proc_read(pid, "smaps_rollup", text, size);
    (void)setfsuid(geteuid());
    (void)setfsgid(getegid());
    (void)prctl(PR_SET_DUMPABLE, 0);
    return read;
}

/*
 * What a cgroup would hold against it: not files, which the kernel can drop, and of the pages that
 * forks share only its part. gVisor knows neither.
 */
static uint64_t private_bytes(const struct task *task)
{
    char status[4 * KIB], rollup[2 * KIB];
    uint64_t bytes;

    if (!proc_read(task->pid, "status", status, sizeof status))
        return 0;
    if ((read_rollup(task->pid, status, rollup, sizeof rollup) &&
         read_sum(rollup, "Pss_Anon:", "Pss_Shmem:", &bytes)) ||
        read_sum(status, "RssAnon:", "RssShmem:", &bytes))
        return bytes;
    return labelled_number(status, "VmRSS:", &bytes) ? bytes * KIB : 0;
}

static bool sum_exceeds(struct tasks members, uint64_t (*measure)(const struct task *),
                        uint64_t limit)
{
    uint64_t sum = 0;

    for (size_t i = 0; limit && i < members.count && sum <= limit; i++)
        sum += measure(&members.items[i]);
    return sum > limit;
}

static uint64_t task_count(const struct task *task)
{
    return max_of(task->threads, 1);
}

enum breach guard_poll(struct guard *guard, uint64_t mark)
{
    struct tasks members = tree_members_again(mark, &guard->tree);
    uint64_t memory = guard->polled[LIMIT_MEMORY];

    guard->poll_at_ms = clock_now_ms() + POLL_MS;
    /* The first sum is too high, and costs nothing. */
    if (sum_exceeds(members, resident_bytes, memory) && sum_exceeds(members, private_bytes, memory))
        return BREACH_MEMORY;
    return sum_exceeds(members, task_count, guard->polled[LIMIT_PIDS]) ? BREACH_PIDS : BREACH_NONE;
}

enum breach guard_ask_kernel(struct guard *guard)
{
    enum cgroup_oom oom = cgroup_oom(&guard->cgroup);

    if (oom == CGROUP_OOM_NONE)
        return BREACH_NONE;
    return oom == CGROUP_OOM_OWN ? BREACH_MEMORY : BREACH_SANDBOX_MEMORY;
}

void guard_end(struct guard *guard)
{
    cgroup_remove(&guard->cgroup);
    buf_done(&guard->tree.found);
    *guard = (struct guard){0};
}
