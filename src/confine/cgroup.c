#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "cgroup_internal.h"
#include "execd/base/codec.h"
#include "execd/base/fd.h"
#include "execd/base/random.h"

#define MAKE_TRIES 8
#define REMOVE_TRIES 200
#define REMOVE_PAUSE_MS 5

/* A daemon that starts between the mkdir and the lock takes the cgroup for stale: try again. */
static int make_locked(int parent, char name[CGROUP_NAME_SIZE], struct error *err)
{
    unsigned char random[CGROUP_RANDOM_BYTES];

    for (int tries = 0; tries < MAKE_TRIES; tries++) {
        if (random_fill(random, sizeof random, err) < 0)
            return -1;
        hex_encode(stpcpy(name, CGROUP_PREFIX), random, sizeof random);
        if (mkdirat(parent, name, 0755) < 0)
            return error_errno(err, errno, "make a cgroup");
        scoped_fd int fd = cgroup_open(parent, name);
        if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0 && faccessat(parent, name, F_OK, 0) == 0)
            return move_fd(&fd);
        error_record_errno(err, errno, "lock a new cgroup");
        (void)unlinkat(parent, name, AT_REMOVEDIR);
    }
    return -1;
}

/* Controllers that share a hierarchy share a cgroup. */
static struct cgroup_dir *dir_for(struct cgroup *cgroup, const struct cgroup_home *home,
                                  enum restriction limit, struct error *err)
{
    scoped_fd int parent = cgroup_open(AT_FDCWD, home->path);
    struct cgroup_dir *dir = cgroup->dirs;
    struct stat info;

    if (parent < 0 || fstat(parent, &info) < 0) {
        (void)error_errno(err, errno, "open");
        return NULL;
    }
    while (dir < cgroup->dirs + cgroup->count && dir->hierarchy != info.st_dev)
        dir++;
    if (home->version == 2 &&
        cgroup_delegate(parent, home->is_top, cgroup_controllers[limit], err) < 0)
        return NULL;
    if (dir < cgroup->dirs + cgroup->count)
        return dir;
    if ((dir->fd = make_locked(parent, dir->name, err)) < 0)
        return NULL;
    dir->version = home->version;
    dir->hierarchy = info.st_dev;
    dir->parent = move_fd(&parent);
    cgroup->count++;
    return dir;
}

static int set(const struct cgroup_dir *dir, const char *name, uint64_t value, struct error *err)
{
    char text[24];

    (void)snprintf(text, sizeof text, "%" PRIu64, value);
    return fd_write_text(dir->fd, name, text) < 0 ? error_errno(err, errno, "write %s", name) : 0;
}

/* For the files that a kernel may be built without. */
static int set_if_there(const struct cgroup_dir *dir, const char *name, uint64_t value,
                        struct error *err)
{
    return set(dir, name, value, err) < 0 && err->errnum != ENOENT ? -1 : 0;
}

/* Returns an eventfd that counts the times that `dir`, or a cgroup above it, runs out of memory. */
static int arm_alarm(int dir, struct error *err)
{
    scoped_fd int alarm = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    scoped_fd int control =
        alarm < 0 ? -1 : openat(dir, "memory.oom_control", O_RDONLY | O_CLOEXEC);
    char text[32];

    (void)snprintf(text, sizeof text, "%d %d", alarm, control);
    if (control < 0 || fd_write_text(dir, "cgroup.event_control", text) < 0)
        return error_errno(err, errno, "watch memory.oom_control");
    return move_fd(&alarm);
}

/* Swap counts too, or a command would pass its limit slowly instead of not at all. */
static int limit_memory(struct cgroup *cgroup, const struct cgroup_dir *dir, uint64_t bytes,
                        struct error *err)
{
    if (dir->version == 2) {
        if (set(dir, "memory.max", bytes, err) < 0 || set(dir, "memory.oom.group", 1, err) < 0 ||
            set_if_there(dir, "memory.swap.max", 0, err) < 0)
            return -1;
        cgroup->own.fd = cgroup->outer.fd = -1;
    } else {
        if (set(dir, "memory.limit_in_bytes", bytes, err) < 0 ||
            (set(dir, "memory.memsw.limit_in_bytes", bytes, err) < 0 &&
             set_if_there(dir, "memory.swappiness", 0, err) < 0))
            return -1;
        scoped_fd int outer = arm_alarm(dir->parent, err);
        if (outer < 0 || (cgroup->own.fd = arm_alarm(dir->fd, err)) < 0)
            return -1;
        cgroup->outer.fd = move_fd(&outer);
    }
    cgroup->memory = dir;
    return 0;
}

/* A new cgroup's period is CPU_PERIOD_US. */
static int limit_cpu(const struct cgroup_dir *dir, uint64_t quota_us, struct error *err)
{
    if (dir->version == 2)
        return set(dir, "cpu.max", quota_us, err);
    /* An emulated kernel may take a quota that it does not hold; then it counts no throttling. */
    if (faccessat(dir->fd, "cpu.stat", F_OK, 0) < 0)
        return error_errno(err, errno, "find cpu.stat");
    /* Version 1 refuses a quota above an ancestor's, which then holds the command to less. */
    return set(dir, "cpu.cfs_quota_us", quota_us, err) < 0 && err->errnum != EINVAL ? -1 : 0;
}

static void remove_last(struct cgroup *cgroup)
{
    struct cgroup_dir *dir = &cgroup->dirs[--cgroup->count];

    for (int tries = 0; tries < REMOVE_TRIES && !cgroup_clear(dir->parent, dir->name); tries++)
        (void)poll(NULL, 0, REMOVE_PAUSE_MS);
    close_fd(&dir->fd);
    close_fd(&dir->parent);
}

int cgroup_limit(struct cgroup *cgroup, const struct cgroup_home *home, enum restriction limit,
                 uint64_t value, struct error *err)
{
    size_t count = cgroup->count;

    if (!home->version)
        return error_set(err, ERROR_UNSUPPORTED, "%s", home->path);
    const struct cgroup_dir *dir = dir_for(cgroup, home, limit, err);
    if (dir && (limit == LIMIT_MEMORY ? limit_memory(cgroup, dir, value, err)
                : limit == LIMIT_CPU  ? limit_cpu(dir, value, err)
                                      : set(dir, "pids.max", value, err)) == 0)
        return 0;
    if (cgroup->count > count)
        remove_last(cgroup);
    return error_wrap(err, "cgroup %s", home->path);
}

int cgroup_unified_fd(const struct cgroup *cgroup)
{
    for (size_t i = 0; i < cgroup->count; i++) {
        if (cgroup->dirs[i].version == 2)
            return cgroup->dirs[i].fd;
    }
    return -1;
}

int cgroup_join(const struct cgroup *cgroup, bool born_in_unified)
{
    for (const struct cgroup_dir *dir = cgroup->dirs; dir < cgroup->dirs + cgroup->count; dir++) {
        /* Moving one's own thread spares the wait of milliseconds that cgroup.procs can take. */
        if ((dir->version == 1 || !born_in_unified) &&
            fd_write_text(dir->fd, dir->version == 1 ? "tasks" : "cgroup.procs", "0") < 0)
            return -1;
    }
    return 0;
}

int cgroup_oom_fd(const struct cgroup *cgroup)
{
    return cgroup->memory ? cgroup->own.fd : -1;
}

static uint64_t read_alarm(struct oom_alarm *alarm)
{
    eventfd_t times;

    if (eventfd_read(alarm->fd, &times) == 0)
        alarm->count += times;
    return alarm->count;
}

enum cgroup_oom cgroup_oom(struct cgroup *cgroup)
{
    const struct cgroup_dir *dir = cgroup->memory;
    uint64_t kills = 0, own = 0;
    char text[512];

    if (!dir)
        return CGROUP_OOM_NONE;
    /* An ancestor's shortage rings both, the parent's first. So the order of reading matters. */
    if (dir->version == 1) {
        own = read_alarm(&cgroup->own);
        if (own > read_alarm(&cgroup->outer))
            return CGROUP_OOM_OWN;
    }
    if (fd_read_text(dir->fd, dir->version == 1 ? "memory.oom_control" : "memory.events", text,
                     sizeof text) < 0 ||
        !labelled_number(text, "oom_kill", &kills) || !kills)
        return CGROUP_OOM_NONE;
    return labelled_number(text, "oom", &own) && own ? CGROUP_OOM_OWN : CGROUP_OOM_OUTER;
}

void cgroup_kill(const struct cgroup *cgroup)
{
    for (size_t i = cgroup->count; i-- > 0;)
        cgroup_kill_members(cgroup->dirs[i].fd);
}

void cgroup_remove(struct cgroup *cgroup)
{
    if (cgroup->memory) {
        close_fd(&cgroup->own.fd);
        close_fd(&cgroup->outer.fd);
    }
    while (cgroup->count)
        remove_last(cgroup);
    *cgroup = (struct cgroup){0};
}
