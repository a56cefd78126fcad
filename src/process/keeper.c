/*
 * A keeper starts one command at a time and is the subreaper of all that it leaves, so the tree is
 * simply the keeper's descendants, and is empty when the keeper has no child.
 *
 * It never handles a signal: all are blocked, which absorbs `kill $PPID`. When the daemon's end of
 * the socket closes, it kills the tree and exits, so even a killed daemon leaves nothing behind.
 */
#include "execd/process/keeper.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "execd/base/clock.h"
#include "execd/base/fd.h"
#include "execd/base/log.h"
#include "heritage.h"
#include "spawn.h"
#include "tree.h"
#include "wire.h"

/* Most trees are one group, and die of its signal before a search of /proc is needed. */
#define SEARCH_AFTER_MS 50
#define LARGE_LAUNCH_BYTES ((off_t)(128 * KIB))
#define SWEEP_FIRST_MS 5
#define SWEEP_SLOWEST_MS 1000

enum phase {
    PHASE_IDLE,
    PHASE_RUNNING,
    PHASE_TERM_GROUP, /* the leader's group has had SIGTERM */
    PHASE_TERM_ALL,   /* so has every other */
    PHASE_KILL,
};

struct keeper {
    enum phase phase;
    bool daemon_gone;
    pid_t leader;
    bool leader_reaped;
    bool group_signalled;
    bool group_only;
    uint64_t search_at_ms, kill_at_ms, sweep_pause_ms;
    uint64_t reaped_cpu_us, reaped_peak_bytes;
};

static void send_report(const struct keeper *keeper, struct report *report)
{
    report->usage.cpu_ms += keeper->reaped_cpu_us / 1000;
    report->usage.peak_memory_bytes =
        max_of(report->usage.peak_memory_bytes, keeper->reaped_peak_bytes);
    report->spent |= keeper->phase == PHASE_IDLE && heritage_changed();
    /* If the daemon has gone, the next poll says so. */
    (void)wire_send(KEEPER_SOCKET_FD, report, sizeof *report, NULL, 0);
}

static void start(struct keeper *keeper, int launch_fd)
{
    struct report report = {.type = REPORT_FAILED};
    /* A child's peak memory is at least its keeper's, which a large spec raises for good. */
    bool large = lseek(launch_fd, 0, SEEK_END) > LARGE_LAUNCH_BYTES;

    *keeper = (struct keeper){.leader = spawn_command(launch_fd, &report.failure)};
    if (keeper->leader > 0) {
        keeper->phase = PHASE_RUNNING;
        report.type = REPORT_STARTED;
    }
    report.spent = large || (report.type == REPORT_FAILED && report.failure.step == SPAWN_SETUP);
    send_report(keeper, &report);
}

static uint64_t microseconds(struct timeval time)
{
    return (uint64_t)time.tv_sec * 1000000 + (uint64_t)time.tv_usec;
}

static void reap(struct keeper *keeper)
{
    struct report report = {.type = REPORT_EMPTY, .killed = keeper->phase > PHASE_RUNNING};
    struct rusage usage;
    int status;
    pid_t pid;

    if (keeper->phase == PHASE_IDLE)
        return;
    while ((pid = wait4(-1, &status, WNOHANG | __WALL, &usage)) > 0) {
        keeper->reaped_cpu_us += microseconds(usage.ru_utime) + microseconds(usage.ru_stime);
        keeper->reaped_peak_bytes =
            max_of(keeper->reaped_peak_bytes, (uint64_t)usage.ru_maxrss * KIB);
        /* A child can make the keeper its tracer; its stops then show up here too. */
        if (pid == keeper->leader && !keeper->leader_reaped && !WIFSTOPPED(status)) {
            keeper->leader_reaped = true;
            keeper->search_at_ms = 0;
            report.type = REPORT_EXITED;
            report.status = status;
        }
    }
    report.empty = pid < 0;
    if (report.empty)
        keeper->phase = PHASE_IDLE;
    if (report.empty || report.type == REPORT_EXITED)
        send_report(keeper, &report);
}

/* The leader's pid cannot be reused until it is reaped, nor while its group has a member. */
static bool signal_leader_group(const struct keeper *keeper, int signal)
{
    if (keeper->leader_reaped && !tree_holds_group(keeper->leader)) {
        errno = ESRCH;
        return false;
    }
    return kill(-keeper->leader, signal) == 0 ||
           (errno == ESRCH && !keeper->leader_reaped && kill(keeper->leader, signal) == 0);
}

static void begin_kill(struct keeper *keeper, const struct order *order)
{
    uint64_t now = clock_now_ms(), grace_ms = order->grace_ms;

    keeper->group_only = order->group_only;

    if (keeper->phase > PHASE_RUNNING) {
        keeper->kill_at_ms = min_of(keeper->kill_at_ms, now + grace_ms);
        return;
    }
    keeper->phase = PHASE_TERM_GROUP;
    keeper->kill_at_ms = now + grace_ms;
    keeper->search_at_ms = keeper->leader_reaped ? 0 : now + min_of(SEARCH_AFTER_MS, grace_ms / 2);
    keeper->group_signalled =
        grace_ms && signal_leader_group(keeper, SIGTERM) && signal_leader_group(keeper, SIGCONT);
}

/* Takes the steps that are due, and returns when the next one is. */
static uint64_t continue_kill(struct keeper *keeper)
{
    uint64_t now = clock_now_ms();

    if (keeper->phase <= PHASE_RUNNING)
        return CLOCK_NEVER;
    if (now >= keeper->kill_at_ms) {
        bool first = keeper->phase != PHASE_KILL;
        if ((!signal_leader_group(keeper, SIGKILL) || !first) && !keeper->group_only)
            (void)tree_signal(&(struct tree_filter){0}, SIGKILL);
        keeper->phase = PHASE_KILL;
        keeper->sweep_pause_ms =
            first ? SWEEP_FIRST_MS : min_of(keeper->sweep_pause_ms * 3 / 2, SWEEP_SLOWEST_MS);
        keeper->kill_at_ms = clock_now_ms() + keeper->sweep_pause_ms;
    } else if (keeper->phase == PHASE_TERM_GROUP && now >= keeper->search_at_ms) {
        struct tree_filter rest = {.skip_group = keeper->group_signalled ? keeper->leader : 0};
        if (!keeper->group_only)
            (void)tree_signal(&rest, SIGTERM);
        keeper->phase = PHASE_TERM_ALL;
    }
    if (keeper->phase == PHASE_TERM_GROUP)
        return min_of(keeper->search_at_ms, keeper->kill_at_ms);
    return keeper->kill_at_ms;
}

/* Returns an errno. */
static int send_signal(const struct keeper *keeper, int signal)
{
    if (signal_leader_group(keeper, signal))
        return 0;
    if (errno != ESRCH)
        return errno;
    return tree_signal(&(struct tree_filter){.group = keeper->leader}, signal) ? 0 : ESRCH;
}

static void obey(struct keeper *keeper)
{
    struct report done = {.type = REPORT_DONE};
    struct order order;
    int fds[PIPE_COUNT];

    if (wire_receive(KEEPER_SOCKET_FD, &order, sizeof order, fds) <= 0) {
        keeper->daemon_gone = true;
        order = (struct order){.type = ORDER_KILL, .grace_ms = PROCESS_DEFAULT_GRACE_MS};
    }
    if (keeper->phase == PHASE_IDLE) {
        if (order.type == ORDER_START)
            start(keeper, fds[0]);
    } else {
        if (order.type == ORDER_KILL)
            begin_kill(keeper, &order);
        else if (order.type == ORDER_SIGNAL)
            done.errnum = send_signal(keeper, order.signal);
        else
            done.usage = tree_measure();
        done.group_signalled = keeper->group_signalled;
        send_report(keeper, &done);
    }
    wire_close_fds(fds);
}

/* Children inherit ignored signals, even the two that libc keeps for itself and will not reset. */
static void reset_signals(void)
{
    static const unsigned long default_action[8];
    sigset_t all;

    (void)sigfillset(&all);
    (void)sigprocmask(SIG_SETMASK, &all, NULL);
    for (int signal = 1; signal < NSIG; signal++) {
        struct sigaction current;
        if (sigaction(signal, NULL, &current) < 0 || current.sa_handler == SIG_IGN)
            (void)syscall(SYS_rt_sigaction, signal, default_action, NULL, NSIG / 8);
    }
}

/* Returns the descriptor that tells of children's exits. */
static int set_up(void)
{
    int type = 0;
    socklen_t size = sizeof type;
    sigset_t child;

    if (getsockopt(KEEPER_SOCKET_FD, SOL_SOCKET, SO_TYPE, &type, &size) < 0 ||
        type != SOCK_SEQPACKET || fcntl(KEEPER_SOCKET_FD, F_SETFD, FD_CLOEXEC) < 0)
        return -1;
    (void)prctl(PR_SET_DUMPABLE, 0);
    (void)prctl(PR_SET_NAME, KEEPER_NAME);
    /* Where the kernel refuses, the daemon has logged it. */
    (void)prctl(PR_SET_CHILD_SUBREAPER, 1);
    fd_close_from(KEEPER_SOCKET_FD + 1);
    reset_signals();
    heritage_note();
    (void)sigemptyset(&child);
    (void)sigaddset(&child, SIGCHLD);
    return signalfd(-1, &child, SFD_CLOEXEC | SFD_NONBLOCK);
}

static int milliseconds_until(uint64_t deadline_ms)
{
    if (deadline_ms == CLOCK_NEVER)
        return -1;
    uint64_t now = clock_now_ms();
    return deadline_ms > now ? (int)min_of(deadline_ms - now, INT_MAX) : 0;
}

int keeper_main(void)
{
    struct keeper keeper = {.phase = PHASE_IDLE};
    scoped_fd int exits = set_up();

    if (exits < 0) {
        log_fatal("a keeper could not set itself up; only the daemon may start one");
        return EXIT_FAILURE;
    }
    while (!keeper.daemon_gone || keeper.phase != PHASE_IDLE) {
        struct pollfd waits[] = {{exits, POLLIN, 0},
                                 {keeper.daemon_gone ? -1 : KEEPER_SOCKET_FD, POLLIN, 0}};
        struct signalfd_siginfo info;

        (void)poll(waits, COUNT_OF(waits), milliseconds_until(continue_kill(&keeper)));
        /* Exits come first: a leader that has ended by itself was not killed. */
        if (waits[0].revents && read(exits, &info, sizeof info) > 0)
            reap(&keeper);
        if (waits[1].revents)
            obey(&keeper);
    }
    return EXIT_SUCCESS;
}
