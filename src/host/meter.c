#include "execd/host/meter.h"

#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/stat.h>

#include "execd/base/clock.h"
#include "execd/base/codec.h"
#include "execd/base/fd.h"
#include "execd/base/proc.h"

/* The kernel counts in ticks, so a shorter time would give noise. */
#define WINDOW_MS 250
#define MACHINE (-1)
#define MAX_LEVELS 32

/* Gives a cgroup's limit, or `none`. */
typedef double limit_fn(int dir, int version, double none);

static double memory_limit(int dir, int version, double none)
{
    return (double)fd_read_number(dir, version == 1 ? "memory.limit_in_bytes" : "memory.max",
                                  (uint64_t)none);
}

static double cpu_limit(int dir, int version, double none)
{
    char text[64] = "", *rest;

    (void)fd_read_text(dir, version == 1 ? "cpu.cfs_quota_us" : "cpu.max", text, sizeof text);
    long quota = strtol(text, &rest, 10);
    uint64_t period =
        version == 1 ? fd_read_number(dir, "cpu.cfs_period_us", 0) : strtoull(rest, NULL, 10);
    return quota > 0 && period ? (double)quota / (double)period : none;
}

/* False at the top of what is mounted. */
static bool climb(int *dir)
{
    scoped_fd int parent = openat(*dir, "..", O_PATH | O_CLOEXEC);
    struct stat here, there;

    if (fstat(*dir, &here) < 0 || fstat(parent, &there) < 0 || here.st_dev != there.st_dev)
        return false;
    close_fd(dir);
    *dir = move_fd(&parent);
    return true;
}

static int open_level(const struct cgroup_home *home, int level)
{
    int dir = home->version && level != MACHINE ? open(home->path, O_PATH | O_CLOEXEC) : -1;

    while (level-- > 0 && climb(&dir))
        ;
    return dir;
}

/* Lowers `*limit`, and returns how far above the daemon's cgroup the sandbox's is. */
static int find_level(const struct cgroup_home *home, limit_fn *limit_of, double *limit)
{
    scoped_fd int dir = open_level(home, 0);
    int level = 0, found = MACHINE;

    if (dir < 0)
        return MACHINE;
    do {
        double here = limit_of(dir, home->version, *limit);
        found = here < *limit ? level : found;
        *limit = min_of(*limit, here);
    } while (climb(&dir) && ++level < MAX_LEVELS);
    /* The first is only in the machine's root, and the second only below it. */
    bool root = home->version == 1 ? faccessat(dir, "release_agent", F_OK, 0) == 0
                                   : faccessat(dir, "cgroup.events", F_OK, 0) < 0;
    return found == MACHINE && !root ? level : found;
}

static int read_memory(const struct cgroup_home *home, struct usage *usage, int *level,
                       struct error *err)
{
    char text[8 * KIB];
    uint64_t total = 0, available = 0, cache = 0;

    if (fd_read_text(AT_FDCWD, "/proc/meminfo", text, sizeof text) < 0)
        return error_set(err, ERROR_UNSUPPORTED, "measuring the sandbox needs /proc");
    (void)labelled_number(text, "MemTotal:", &total);
    (void)labelled_number(text, "MemAvailable:", &available);
    /* An emulated /proc may give "no limit" as a number that a double rounds past 64 bits. */
    total = min_of(total, INT64_MAX / KIB);
    double limit = (double)(total * KIB);
    scoped_fd int dir = open_level(home, *level = find_level(home, memory_limit, &limit));
    bool old = home->version == 1;
    uint64_t used = fd_read_number(dir, old ? "memory.usage_in_bytes" : "memory.current",
                                   (total - min_of(total, available)) * KIB);
    if (fd_read_text(dir, "memory.stat", text, sizeof text) == 0)
        (void)labelled_number(text, old ? "total_inactive_file" : "inactive_file", &cache);
    usage->memory_limit_bytes = (uint64_t)limit;
    usage->memory_bytes = min_of(used - min_of(used, cache), usage->memory_limit_bytes);
    return 0;
}

static uint64_t machine_ticks(void)
{
    char text[256] = "cpu", *at = text + strlen("cpu");
    scoped_buf struct buf pids = {0};
    uint64_t ticks = 0;
    struct task task;

    (void)fd_read_text(AT_FDCWD, "/proc/stat", text, sizeof text);
    /* User, nice, system, idle, waiting for a disk, and two kinds of interrupt. */
    for (int column = 0; column < 7; column++) {
        uint64_t value = strtoull(at, &at, 10);
        ticks += column == 3 || column == 4 ? 0 : value;
    }
    /* gVisor leaves them at zero. */
    if (!ticks)
        proc_list(&pids);
    for (size_t i = 0; i < pids.len / sizeof(pid_t); i++)
        ticks += proc_task(((const pid_t *)pids.data)[i], &task) ? task.cpu_ticks : 0;
    return ticks;
}

static uint64_t used_us(const struct cgroup_home *home, int level)
{
    scoped_fd int dir = open_level(home, level);
    uint64_t used = fd_read_number(dir, "cpuacct.usage", UINT64_MAX);
    char text[KIB];

    if (used != UINT64_MAX)
        return used / 1000;
    if (fd_read_text(dir, "cpu.stat", text, sizeof text) == 0 &&
        labelled_number(text, "usage_usec", &used))
        return used;
    return machine_ticks() * 1000000 / (uint64_t)sysconf(_SC_CLK_TCK);
}

int meter_read(struct meter *meter, struct usage *usage, struct error *err)
{
    int memory_level;
    cpu_set_t allowed;

    if (read_memory(&meter->homes[LIMIT_MEMORY], usage, &memory_level, err) < 0)
        return -1;
    usage->cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                      ? CPU_COUNT(&allowed)
                      : (double)sysconf(_SC_NPROCESSORS_ONLN);
    int level = find_level(&meter->homes[LIMIT_CPU], cpu_limit, &usage->cpus);
    struct cpu_sample now = {clock_now_ms(), used_us(&meter->homes[CGROUP_CPU_TIME],
                                                     level == MACHINE ? memory_level : level)};

    if (now.at_ms - meter->newer.at_ms >= WINDOW_MS) {
        meter->older = meter->newer.at_ms ? meter->newer : now;
        meter->newer = now;
    }
    double busy_ms = (double)(now.used_us - min_of(now.used_us, meter->older.used_us)) / 1000;
    double percent =
        100 * busy_ms / usage->cpus / (double)max_of(now.at_ms - meter->older.at_ms, WINDOW_MS);
    usage->cpu_percent = min_of(percent, 100);
    usage->cpu_ms = now.used_us / 1000;
    return 0;
}

void meter_init(struct meter *meter, const struct cgroup_home *homes)
{
    struct usage usage;
    struct error ignored;

    *meter = (struct meter){.homes = homes};
    (void)meter_read(meter, &usage, &ignored);
}
