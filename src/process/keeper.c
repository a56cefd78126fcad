/*
 * A keeper starts one command at a time and is the subreaper of all that it leaves, so the tree is
 * simply the keeper's descendants, and is empty when the keeper has no child. Where the kernel has
 * no subreapers, the keeper looks for the tree's mark instead, and polls once its children have
 * gone.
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
#include <sys/wait.h>

#include "execd/base/clock.h"
#include "execd/base/fd.h"
#include "execd/base/log.h"
#include "execd/base/signals.h"
#include "heritage.h"
#include "pause.h"
#include "spawn.h"
#include "tree.h"
#include "wire.h"

/* Most trees are one group, and die of its signal before a search of /proc is needed. */
#define SEARCH_AFTER_MS 50
#define LARGE_LAUNCH_BYTES ((off_t)(128 * KIB))
#define SWEEP_FIRST_MS 5
#define SWEEP_SLOWEST_MS 1000
#define KILL_LOOK_MS 20
#define SHORTAGE_PAUSE_MS 5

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
    bool on_terminal, hangs_up;
    bool group_signalled;
    bool group_only;
    uint64_t search_at_ms, kill_at_ms, sweep_pause_ms;
    uint64_t reaped_cpu_us, reaped_peak_bytes, reaped_faults;
    uint64_t mark;                      /* 0 for a subreaper */
    uint64_t look_at_ms, look_pause_ms; /* for marked orphans; 0 while there are children */
    struct guard guard;
    struct pause pause;
    bool breached;
};

static void send_report(const struct keeper *keeper, struct report *report)
{
    report->usage.cpu_ms += keeper->reaped_cpu_us / 1000;
    report->usage.peak_memory_bytes =
        max_of(report->usage.peak_memory_bytes, keeper->reaped_peak_bytes);
    report->touched_bytes = keeper->reaped_faults * (uint64_t)sysconf(_SC_PAGESIZE);
    report->paused = keeper->pause.active;
    report->spent |= keeper->phase == PHASE_IDLE && heritage_changed();
    /* The daemon waits for each, so a shortage is sat out. If it has gone, the next poll says so.
     */
    while (wire_send(KEEPER_SOCKET_FD, report, sizeof *report, NULL, 0) < 0 &&
           (errno == ENOBUFS || errno == ENOMEM))
        (void)poll(NULL, 0, SHORTAGE_PAUSE_MS);
}

static bool is_subreaper(void)
{
    int is = 0;

    return prctl(PR_GET_CHILD_SUBREAPER, &is) == 0 && is;
}

static void start(struct keeper *keeper, const int fds[START_FD_COUNT])
{
    struct report report = {.type = REPORT_FAILED};
    struct spawned spawned = {0};
    /* A child's peak memory is at least its keeper's, which a large spec raises for good. */
    bool large = lseek(fds[START_LAUNCH], 0, SEEK_END) > LARGE_LAUNCH_BYTES;

    *keeper = (struct keeper){.phase = PHASE_IDLE};
    if (spawn_command(fds, &keeper->guard, &spawned, &report.failure) == 0) {
        keeper->phase = PHASE_RUNNING;
        keeper->leader = spawned.leader;
        keeper->mark = spawned.options.mark && !is_subreaper() ? spawned.options.mark : 0;
        keeper->on_terminal = spawned.options.terminal.rows;
        keeper->hangs_up = spawned.options.hang_up;
        report.type = REPORT_STARTED;
        report.enforced = spawned.enforced;
    } else {
        guard_end(&keeper->guard);
    }
    report.spent = large || (report.type == REPORT_FAILED && report.failure.step == SPAWN_SETUP);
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

/* An interactive shell ignores SIGTERM, and would only sit out its grace. It expects a hang-up. */
static int polite_signal(const struct keeper *keeper)
{
    bool shell = keeper->on_terminal && !keeper->leader_reaped &&
                 proc_has_signal(keeper->leader, "SigIgn:", SIGTERM) &&
                 proc_has_signal(keeper->leader, "SigCgt:", SIGHUP);

    return keeper->hangs_up || shell ? SIGHUP : SIGTERM;
}

static void begin_kill(struct keeper *keeper, const struct order *order)
{
    uint64_t now = clock_now_ms(), grace_ms = order->grace_ms;

    keeper->group_only = order->group_only;
    keeper->look_at_ms = keeper->look_at_ms ? now : 0;
    keeper->look_pause_ms = 0;
    /* Each group is continued together with its SIGTERM. */
    pause_forget(&keeper->pause);

    if (keeper->phase > PHASE_RUNNING) {
        keeper->kill_at_ms = min_of(keeper->kill_at_ms, now + grace_ms);
        return;
    }
    keeper->phase = PHASE_TERM_GROUP;
    keeper->kill_at_ms = now + grace_ms;
    keeper->search_at_ms = keeper->leader_reaped ? 0 : now + min_of(SEARCH_AFTER_MS, grace_ms / 2);
    keeper->group_signalled = grace_ms && signal_leader_group(keeper, polite_signal(keeper)) &&
                              signal_leader_group(keeper, SIGCONT);
}

/* Takes the steps that are due, and returns when the next one is. */
static uint64_t continue_kill(struct keeper *keeper)
{
    uint64_t now = clock_now_ms();

    if (keeper->phase <= PHASE_RUNNING)
        return CLOCK_NEVER;
    if (now >= keeper->kill_at_ms) {
        bool first = keeper->phase != PHASE_KILL;
        bool group_had_it = signal_leader_group(keeper, SIGKILL);
        cgroup_kill(&keeper->guard.cgroup);
        if ((!group_had_it || !first) && !keeper->group_only)
            (void)tree_signal(&(struct tree_filter){.mark = keeper->mark}, SIGKILL);
        keeper->phase = PHASE_KILL;
        keeper->sweep_pause_ms =
            first ? SWEEP_FIRST_MS : min_of(keeper->sweep_pause_ms * 3 / 2, SWEEP_SLOWEST_MS);
        keeper->kill_at_ms = clock_now_ms() + keeper->sweep_pause_ms;
    } else if (keeper->phase == PHASE_TERM_GROUP && now >= keeper->search_at_ms) {
        struct tree_filter rest = {.mark = keeper->mark,
                                   .skip_group = keeper->group_signalled ? keeper->leader : 0};
        if (!keeper->group_only)
            (void)tree_signal(&rest, SIGTERM);
        keeper->phase = PHASE_TERM_ALL;
    }
    if (keeper->phase == PHASE_TERM_GROUP)
        return min_of(keeper->search_at_ms, keeper->kill_at_ms);
    return keeper->kill_at_ms;
}

/* Passing a limit kills the whole tree, with no grace. */
static void answer_breach(struct keeper *keeper, enum breach breach)
{
    if (!breach || keeper->breached)
        return;
    keeper->breached = true;
    begin_kill(keeper, &(struct order){.type = ORDER_KILL, .group_only = keeper->group_only});
    (void)continue_kill(keeper);
    send_report(keeper, &(struct report){.type = REPORT_BREACH, .breach = breach});
}

static uint64_t microseconds(struct timeval time)
{
    return (uint64_t)time.tv_sec * 1000000 + (uint64_t)time.tv_usec;
}

/* For a keeper that has no child left. */
static bool has_marked_orphans(struct keeper *keeper)
{
    scoped_buf struct buf found = {0};
    uint64_t slowest_ms = keeper->phase > PHASE_RUNNING ? KILL_LOOK_MS : SWEEP_SLOWEST_MS;

    if (!keeper->mark)
        return false;
    keeper->look_pause_ms = min_of(keeper->look_pause_ms * 2 + SWEEP_FIRST_MS, slowest_ms);
    keeper->look_at_ms = clock_now_ms() + keeper->look_pause_ms;
    return tree_members(keeper->mark, &found).count > 0 || found.failed;
}

static void reap(struct keeper *keeper)
{
    struct report report = {.type = REPORT_EMPTY};
    struct rusage usage;
    int status;
    pid_t pid;

    if (keeper->phase == PHASE_IDLE)
        return;
    while ((pid = wait4(-1, &status, WNOHANG | __WALL, &usage)) > 0) {
        keeper->reaped_cpu_us += microseconds(usage.ru_utime) + microseconds(usage.ru_stime);
        keeper->reaped_peak_bytes =
            max_of(keeper->reaped_peak_bytes, (uint64_t)usage.ru_maxrss * KIB);
        keeper->reaped_faults += (uint64_t)usage.ru_minflt;
        /* A child can make the keeper its tracer; its stops then show up here too. */
        if (pid == keeper->leader && !keeper->leader_reaped && !WIFSTOPPED(status)) {
            keeper->leader_reaped = true;
            keeper->search_at_ms = 0;
            report.type = REPORT_EXITED;
            report.status = status;
        }
    }
    answer_breach(keeper, guard_ask_kernel(&keeper->guard));
    report.killed = keeper->phase > PHASE_RUNNING;
    report.empty = pid < 0 && !has_marked_orphans(keeper);
    if (report.empty) {
        keeper->phase = PHASE_IDLE;
        keeper->look_at_ms = 0;
        guard_end(&keeper->guard);
        pause_forget(&keeper->pause);
    }
    if (report.empty || report.type == REPORT_EXITED)
        send_report(keeper, &report);
}

/* Does what time has made due, and returns when there will be more. */
static uint64_t keep_time(struct keeper *keeper)
{
    if (keeper->look_at_ms && clock_now_ms() >= keeper->look_at_ms)
        reap(keeper);
    if (clock_now_ms() >= guard_deadline(&keeper->guard))
        answer_breach(keeper, guard_poll(&keeper->guard, keeper->mark));

    uint64_t next = continue_kill(keeper);
    next = min_of(next, guard_deadline(&keeper->guard));
    return keeper->look_at_ms ? min_of(next, keeper->look_at_ms) : next;
}

/* Returns an errno. */
static int signal_by_search(const struct keeper *keeper, pid_t group, int signal)
{
    int found = tree_signal(&(struct tree_filter){.mark = keeper->mark, .group = group}, signal);

    return found > 0 ? 0 : found < 0 ? ENOMEM : ESRCH;
}

/* Returns an errno. */
static int send_signal(struct keeper *keeper, int signal, pid_t foreground)
{
    /* Otherwise a part of a tree that is called paused would run. */
    if (signal == SIGCONT)
        pause_end(&keeper->pause, keeper->mark);
    /* Its number is safe to use only while it is in the leader's session, or found in the tree. */
    if (foreground && foreground != keeper->leader) {
        if (getsid(foreground) == keeper->leader)
            return kill(-foreground, signal) < 0 ? errno : 0;
        int errnum = signal_by_search(keeper, foreground, signal);
        if (errnum != ESRCH)
            return errnum;
    }
    if (signal_leader_group(keeper, signal))
        return 0;
    if (errno != ESRCH)
        return errno;
    return signal_by_search(keeper, keeper->leader, signal);
}

static void carry_out(struct keeper *keeper, const struct order *order, struct report *done)
{
    switch (order->type) {
    case ORDER_KILL:
        begin_kill(keeper, order);
        break;
    case ORDER_SIGNAL:
        done->errnum = send_signal(keeper, order->signal, order->group);
        break;
    case ORDER_PAUSE:
        done->errnum =
            keeper->phase > PHASE_RUNNING ? ESRCH : pause_begin(&keeper->pause, keeper->mark);
        break;
    case ORDER_RESUME:
        pause_end(&keeper->pause, keeper->mark);
        break;
    default:
        done->usage = tree_measure(keeper->mark);
    }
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
            start(keeper, fds);
    } else {
        carry_out(keeper, &order, &done);
        done.group_signalled = keeper->group_signalled;
        send_report(keeper, &done);
    }
    wire_close_fds(fds);
}

/* Returns the descriptor that tells of children's exits. */
static int set_up(void)
{
    int type = 0;
    socklen_t size = sizeof type;
    sigset_t all, child;

    if (getsockopt(KEEPER_SOCKET_FD, SOL_SOCKET, SO_TYPE, &type, &size) < 0 ||
        type != SOCK_SEQPACKET || fcntl(KEEPER_SOCKET_FD, F_SETFD, FD_CLOEXEC) < 0)
        return -1;
    fd_close_from(KEEPER_SOCKET_FD + 1);
    heritage_note();
    (void)prctl(PR_SET_DUMPABLE, 0);
    (void)prctl(PR_SET_NAME, KEEPER_NAME);
    /* Where the kernel refuses, the daemon has noticed, and marks the trees. */
    (void)prctl(PR_SET_CHILD_SUBREAPER, 1);
    (void)sigfillset(&all);
    (void)sigprocmask(SIG_SETMASK, &all, NULL);
    signals_reset();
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
    for (uint64_t next_ms = CLOCK_NEVER; !keeper.daemon_gone || keeper.phase != PHASE_IDLE;
         next_ms = keep_time(&keeper)) {
        struct pollfd waits[] = {{exits, POLLIN, 0},
                                 {cgroup_oom_fd(&keeper.guard.cgroup), POLLIN, 0},
                                 {keeper.daemon_gone ? -1 : KEEPER_SOCKET_FD, POLLIN, 0}};
        struct signalfd_siginfo info;

        (void)poll(waits, COUNT_OF(waits), milliseconds_until(next_ms));
        /* Exits come first: a leader that has ended by itself was not killed. */
        if (waits[0].revents && read(exits, &info, sizeof info) > 0)
            reap(&keeper);
        if (waits[1].revents)
            answer_breach(&keeper, guard_ask_kernel(&keeper.guard));
        if (waits[2].revents)
            obey(&keeper);
    }
    return EXIT_SUCCESS;
}
