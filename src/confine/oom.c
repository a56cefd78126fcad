#include "execd/confine/oom.h"

#include <fcntl.h>
#include <sys/sysinfo.h>

#include "cgroup_internal.h"
#include "execd/base/clock.h"
#include "execd/base/codec.h"
#include "execd/base/fd.h"

/* Trees that end this close together may be victims of one shortage. */
#define SAME_SHORTAGE_MS 1000

struct memory {
    uint64_t used, capacity;
};

void oom_watch_init(struct oom_watch *watch, const struct cgroup_home *memory)
{
    *watch = (struct oom_watch){.version = memory->version};
    watch->dir = memory->version ? cgroup_open(AT_FDCWD, memory->path) : -1;
    watch->counter =
        openat(watch->dir, memory->version == 1 ? "memory.oom_control" : "memory.events",
               O_RDONLY | O_CLOEXEC);
    /* As at the root of a virtual machine. */
    if (watch->counter < 0) {
        close_fd(&watch->dir);
        watch->counter = open("/proc/vmstat", O_RDONLY | O_CLOEXEC);
    }
}

void oom_watch_done(struct oom_watch *watch)
{
    close_fd(&watch->dir);
    close_fd(&watch->counter);
}

uint64_t oom_watch_kills(const struct oom_watch *watch)
{
    char text[4 * KIB];
    uint64_t kills = 0;
    /* The line is early in each of these files. */
    ssize_t got = pread(watch->counter, text, sizeof text - 1, 0);

    text[max_of(got, 0)] = '\0';
    (void)labelled_number(text, "oom_kill", &kills);
    return kills;
}

void oom_watch_explain(struct oom_watch *watch)
{
    watch->explained = oom_watch_kills(watch);
    watch->explained_at_ms = clock_now_ms();
}

static struct memory measure(const struct oom_watch *watch)
{
    static const char *const names[][3] = {
        {"memory.usage_in_bytes", "memory.limit_in_bytes", "memory.max_usage_in_bytes"},
        {"memory.current", "memory.max", "memory.peak"},
    };
    const char *const *files = names[watch->version == 2];
    struct sysinfo machine = {0};

    (void)sysinfo(&machine);
    uint64_t total = (uint64_t)machine.totalram * machine.mem_unit;
    uint64_t unused = (uint64_t)machine.freeram * machine.mem_unit;
    uint64_t limit = fd_read_number(watch->dir, files[1], total);
    /* The limit may be on a cgroup that is out of sight. After a kill, the peak shows it. */
    uint64_t peak = fd_read_number(watch->dir, files[2], total);
    return (struct memory){fd_read_number(watch->dir, files[0], total - unused),
                           min_of(total, min_of(limit, peak))};
}

bool oom_watch_blames(struct oom_watch *watch, const struct oom_suspect *suspect)
{
    uint64_t kills = oom_watch_kills(watch);

    if (kills <= suspect->kills_at_start)
        return false;
    struct memory memory = measure(watch);
    uint64_t victims = kills - max_of(suspect->kills_at_start, watch->explained);
    /* The most that they can have held, if they were this tree's. */
    uint64_t held = min_of(suspect->touched_bytes, suspect->peak_bytes * max_of(victims, 1));
    bool heavy = held >= memory.capacity / 4;
    bool tight = memory.used + held >= memory.capacity / 4 * 3;
    bool blamed = victims ? heavy || (suspect->died_of_sigkill && tight)
                          : heavy && suspect->died_of_sigkill &&
                                clock_now_ms() - watch->explained_at_ms < SAME_SHORTAGE_MS;
    if (blamed)
        oom_watch_explain(watch);
    return blamed;
}
