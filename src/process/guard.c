#include "guard.h"

#include "execd/base/clock.h"
#include "execd/base/codec.h"
#include "tree.h"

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

/*
 * What a cgroup would hold against it: not files, which the kernel can drop, and of the pages that
 * forks share only its part. The first file is closed to other users, and gVisor has neither.
 */
static uint64_t private_bytes(const struct task *task)
{
    static const char *const sources[][3] = {{"smaps_rollup", "Pss_Anon:", "Pss_Shmem:"},
                                             {"status", "RssAnon:", "RssShmem:"}};
    uint64_t anonymous, shared;
    char text[4 * KIB];

    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        if (proc_read(task->pid, sources[i][0], text, sizeof text) &&
            labelled_number(text, sources[i][1], &anonymous) &&
            labelled_number(text, sources[i][2], &shared))
            return (anonymous + shared) * KIB;
    }
    struct task now;
    return proc_task(task->pid, &now) ? resident_bytes(&now) : 0;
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
    scoped_buf struct buf found = {0};
    struct tasks members = tree_members(mark, &found);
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
    *guard = (struct guard){0};
}
