#include "keeper_pool.h"

#include <event2/event.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "execd/base/clock.h"
#include "execd/base/list.h"
#include "execd/base/log.h"
#include "execd/base/proc.h"
#include "execd/process/keeper.h"

/* Commands that overlap find a keeper waiting too. All but one go when a burst is over. */
#define MAX_IDLE_KEEPERS 32
#define SPARE_MS 250

/* Lives until its keeper has been reaped. */
struct keeper_link {
    struct list node;
    struct keeper_pool *pool;
    pid_t pid;
    int fd;
    struct event *readable;
    /* Holds places for the pipes, so that a full table cannot lose a started command's output. */
    int reserved[PIPE_COUNT];
    bool was_stopped;
    bool spent;
    uint64_t idle_since_ms;
    keeper_report_fn *on_report; /* NULL unless it is in use */
    void *arg;
};

struct keeper_pool {
    struct event_base *base;
    struct event *child_exits, *spares_due;
    struct list links; /* in use, or dismissed */
    struct list idle;
    size_t idle_count;
    bool owns_all_orphans;
    keeper_orphan_fn *on_orphan;
    void *arg;
};

/* The keeper exits when it finds its socket closed. */
static void dismiss(struct keeper_link *link)
{
    event_drop(&link->readable);
    close_fd(&link->fd);
    wire_close_fds(link->reserved);
}

static void link_free(struct keeper_link *link)
{
    dismiss(link);
    list_remove(&link->node);
    free(link);
}

static void leave_idle(struct keeper_link *link)
{
    if (!link->on_report && link->fd >= 0)
        link->pool->idle_count--;
    list_append(&link->pool->links, &link->node);
}

static bool read_report(struct keeper_link *link)
{
    struct report report;
    int fds[PIPE_COUNT];

    if (link->fd < 0)
        return false;
    wire_close_fds(link->reserved);
    int got = wire_receive(link->fd, &report, sizeof report, fds);
    link->spent |= got > 0 && report.spent;
    if (got > 0 && link->on_report)
        link->on_report(link->arg, &report, fds);
    wire_close_fds(fds);
    if (got == 0 || (got < 0 && errno != EAGAIN)) {
        /* It is dying. Its children are ours only once it can be reaped, so that is the loss. */
        leave_idle(link);
        dismiss(link);
    }
    return got > 0;
}

static void on_readable(int fd, short what, void *arg)
{
    (void)fd;
    (void)what;
    (void)read_report(arg);
}

static struct keeper_link *find_link(const struct keeper_pool *pool, pid_t pid)
{
    const struct list *lists[] = {&pool->idle, &pool->links};

    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        list_each (node, lists[i]) {
            struct keeper_link *link = container_of(node, struct keeper_link, node);
            if (link->pid == pid)
                return link;
        }
    }
    return NULL;
}

static void bury(struct keeper_link *link)
{
    int none[PIPE_COUNT] = {-1, -1, -1};

    link->pid = 0;
    while (read_report(link))
        ;
    leave_idle(link);
    dismiss(link);
    if (link->on_report)
        link->on_report(link->arg, &(struct report){.type = REPORT_LOST}, none);
    link_free(link);
}

static void on_child_exits(int signal, short what, void *arg)
{
    struct keeper_pool *pool = arg;
    int status;
    (void)signal;
    (void)what;

    /* A command that stops its keeper in a loop must not keep us here. */
    for (int turn = 0; turn < 256; turn++) {
        pid_t pid = waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL);
        if (pid <= 0)
            return;
        struct keeper_link *link = find_link(pool, pid);
        if (link && WIFSTOPPED(status)) {
            link->was_stopped = link->spent = true;
            (void)kill(pid, SIGCONT);
        } else if (link) {
            bury(link);
        } else if (!WIFSTOPPED(status)) {
            pool->on_orphan(pool->arg, pid, status);
        }
    }
    (void)raise(SIGCHLD);
}

/* The one that has waited longest is first in the list, and the last to be used. */
static void on_spares_due(int fd, short what, void *arg)
{
    struct keeper_pool *pool = arg;
    (void)fd;
    (void)what;

    while (pool->idle_count > 1) {
        struct keeper_link *link = container_of(pool->idle.next, struct keeper_link, node);
        if (clock_now_ms() < link->idle_since_ms + SPARE_MS) {
            timer_at(pool->spares_due, link->idle_since_ms + SPARE_MS);
            return;
        }
        leave_idle(link);
        dismiss(link);
    }
}

struct keeper_pool *keeper_pool_new(struct event_base *base, keeper_orphan_fn *on_orphan, void *arg)
{
    struct keeper_pool *pool = calloc(1, sizeof *pool);
    siginfo_t info;

    if (!pool)
        return NULL;
    *pool = (struct keeper_pool){.base = base, .on_orphan = on_orphan, .arg = arg};
    list_init(&pool->links);
    list_init(&pool->idle);
    pool->child_exits = evsignal_new(base, SIGCHLD, on_child_exits, pool);
    pool->spares_due = evtimer_new(base, on_spares_due, pool);
    if (!pool->spares_due || !pool->child_exits || event_add(pool->child_exits, NULL) < 0) {
        keeper_pool_free(pool);
        return NULL;
    }
    /* As PID 1, or with children from before our exec, other people's orphans come to us too. */
    pool->owns_all_orphans =
        getpid() != 1 && waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) < 0;
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
        pool->owns_all_orphans = false;
    if (!proc_usable())
        log_event("process.no_proc", "effect=\"a kill reaches only the leader's group\"");
    on_child_exits(SIGCHLD, 0, pool);
    return pool;
}

bool keeper_pool_needs_marks(const struct keeper_pool *pool)
{
    return !pool->owns_all_orphans;
}

void keeper_pool_share_orphans(struct keeper_pool *pool)
{
    pool->owns_all_orphans = false;
}

bool keeper_pool_wind_down(struct keeper_pool *pool)
{
    list_each (node, &pool->idle) {
        struct keeper_link *link = container_of(node, struct keeper_link, node);
        leave_idle(link);
        dismiss(link);
    }
    return list_empty(&pool->links);
}

void keeper_pool_free(struct keeper_pool *pool)
{
    if (!pool)
        return;
    (void)keeper_pool_wind_down(pool);
    list_each (node, &pool->links)
        link_free(container_of(node, struct keeper_link, node));
    event_drop(&pool->child_exits);
    event_drop(&pool->spares_due);
    free(pool);
}

/* Returns an errno. */
static int execute_self(int socket, pid_t *pid)
{
    /* The first also works after the binary has been replaced, the second without /proc. */
    const char *paths[] = {"/proc/self/exe",
                           (const char *)getauxval(AT_EXECFN)}; // NOLINT(performance-no-int-to-ptr)
    char *argv[] = {KEEPER_NAME, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t all;

    (void)sigfillset(&all);
    (void)posix_spawnattr_init(&attributes);
    (void)posix_spawnattr_setsigmask(&attributes, &all);
    /* In a group of its own, it outlives a kill of the daemon's group and ends its tree. */
    (void)posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);
    (void)posix_spawn_file_actions_init(&actions);
    int result = posix_spawn_file_actions_adddup2(&actions, socket, KEEPER_SOCKET_FD);
    if (result == 0)
        result = posix_spawn(pid, paths[0], &actions, &attributes, argv, environ);
    if (result == ENOENT && paths[1])
        result = posix_spawn(pid, paths[1], &actions, &attributes, argv, environ);
    (void)posix_spawn_file_actions_destroy(&actions);
    (void)posix_spawnattr_destroy(&attributes);
    return result;
}

static int link_new(struct keeper_pool *pool, struct keeper_link **made, struct error *err)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, errno, "start a keeper");
    scoped_fd int ours = ends[0];
    scoped_fd int theirs = ends[1];
    struct keeper_link *link = calloc(1, sizeof *link);
    if (!link)
        return error_no_memory(err);
    *link = (struct keeper_link){.pool = pool, .fd = move_fd(&ours), .reserved = {-1, -1, -1}};
    list_init(&link->node);
    (void)fcntl(link->fd, F_SETFL, O_NONBLOCK);
    link->readable = event_new(pool->base, link->fd, EV_READ | EV_PERSIST, on_readable, link);

    bool watched = link->readable && event_add(link->readable, NULL) == 0;
    int errnum = watched ? execute_self(theirs, &link->pid) : ENOMEM;
    if (errnum) {
        link_free(link);
        (void)error_errno(err, errnum, "start a keeper");
        error_recode(err, ERROR_INTERNAL);
        return -1;
    }
    list_append(&pool->links, &link->node);
    *made = link;
    return 0;
}

static int send_start(struct keeper_link *link, const int fds[START_FD_COUNT], struct error *err)
{
    struct order order = {.type = ORDER_START};
    bool ready = true;

    for (size_t i = 0; ready && i < PIPE_COUNT; i++)
        ready = (link->reserved[i] = fcntl(link->fd, F_DUPFD_CLOEXEC, 0)) >= 0;
    if (ready && wire_send(link->fd, &order, sizeof order, fds, START_FD_COUNT) == 0)
        return 0;
    dismiss(link);
    return error_errno(err, errno, "start a process");
}

int keeper_link_start(struct keeper_pool *pool, const int fds[START_FD_COUNT],
                      keeper_report_fn *on_report, void *arg, struct keeper_link **started,
                      struct error *err)
{
    struct keeper_link *link = NULL;

    if (pool->idle_count) {
        link = container_of(pool->idle.prev, struct keeper_link, node);
        leave_idle(link);
        /* It may have been killed while it waited. */
        if (send_start(link, fds, err) < 0)
            link = NULL;
    }
    if (!link && (link_new(pool, &link, err) < 0 || send_start(link, fds, err) < 0))
        return -1;
    link->on_report = on_report;
    link->arg = arg;
    *started = link;
    return 0;
}

int keeper_link_send(struct keeper_link *link, struct order order, struct error *err)
{
    if (wire_send(link->fd, &order, sizeof order, NULL, 0) == 0)
        return 0;
    return error_set(err, ERROR_BUSY, "the process's keeper does not answer");
}

void keeper_link_release(struct keeper_link *link)
{
    struct keeper_pool *pool = link->pool;

    link->on_report = NULL;
    if (link->fd < 0 || !link->pid || link->spent || pool->idle_count == MAX_IDLE_KEEPERS) {
        dismiss(link);
        return;
    }
    list_append(&pool->idle, &link->node);
    link->idle_since_ms = clock_now_ms();
    if (++pool->idle_count == 2)
        timer_after(pool->spares_due, SPARE_MS);
}

pid_t keeper_link_pid(const struct keeper_link *link)
{
    return link->pid;
}

bool keeper_link_was_stopped(const struct keeper_link *link)
{
    return link->was_stopped;
}

void keeper_link_abandon(struct keeper_link *link)
{
    link->spent = true;
    if (link->pid)
        (void)kill(link->pid, SIGKILL);
}
