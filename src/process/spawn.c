#include "spawn.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "execd/base/env.h"
#include "execd/base/path.h"
#include "heritage.h"
#include "program.h"
#include "terminal.h"
#include "tree.h"

#define CLONE_FLAG_VFORK UINT64_C(0x4000)
#define CLONE_FLAG_INTO_CGROUP UINT64_C(0x200000000)

/* Everything is made ready before the fork. */
struct plan {
    struct arena arena;
    struct launch launch;
    struct cage cage;
    struct strings env;
    struct program program;
    int child_fds[SCRIPT_FD + 1]; /* by the number that each gets */
    int daemon_fds[PIPE_COUNT];
};

struct child_failure {
    bool failed;
    enum spawn_step step;
    enum cage_step cage_step; /* at SPAWN_CAGE */
    int errnum;
};

static void plan_done(struct plan *plan)
{
    for (size_t i = 0; i < COUNT_OF(plan->child_fds); i++)
        close_fd(&plan->child_fds[i]);
    wire_close_fds(plan->daemon_fds);
    cage_done(&plan->cage);
    launch_done(&plan->launch);
    arena_done(&plan->arena);
}

static int plan_env(struct plan *plan, struct error *err)
{
    static const char *terminal_fallback[] = {TERMINAL_LOCALE};
    /* What the daemon has of these describes another terminal. */
    static const char *terminal_env[] = {TERMINAL_TYPE, "COLUMNS", "LINES"};
    const struct launch *launch = &plan->launch;
    bool bare = launch->options.bare_env, terminal = launch->options.terminal.rows && !bare;
    const char *name = plan->cage.identity.name;
    struct arena *arena = &plan->arena;
    const char *derived[4];
    size_t count = 0;

    /* POSIX allows no . or .. in PWD. Without the variable, programs ask the kernel. */
    if (launch->cwd)
        derived[count++] = *launch->cwd == '/' && !path_has_dots(launch->cwd)
                               ? arena_join(arena, "PWD", '=', launch->cwd)
                               : "PWD";
    if (launch->cage.users.user && !launch->options.keep_account_env && !bare) {
        derived[count++] = arena_join(arena, "HOME", '=', plan->cage.identity.home);
        derived[count++] = name ? arena_join(arena, "USER", '=', name) : "USER";
        derived[count++] = name ? arena_join(arena, "LOGNAME", '=', name) : "LOGNAME";
    }
    for (size_t i = 0; i < count; i++) {
        if (!derived[i])
            return error_no_memory(err);
    }
    struct strings layers[] = {{terminal_fallback, terminal},
                               bare ? (struct strings){0} : launch->base_env,
                               {terminal_env, terminal ? COUNT_OF(terminal_env) : 0},
                               {derived, count},
                               launch->env};
    return env_merge(arena, layers, COUNT_OF(layers), &plan->env, err);
}

static int make_pipe(int *read_end, int *write_end, struct error *err)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, errno, "make a pipe");
    *read_end = ends[0];
    *write_end = ends[1];
    return 0;
}

static int copy_fd(int from, int *to, struct error *err)
{
    close_fd(to);
    *to = fcntl(from, F_DUPFD_CLOEXEC, 0);
    return *to < 0 ? error_errno(err, errno, "copy a descriptor") : 0;
}

static int open_terminal(struct plan *plan, struct error *err)
{
    int *daemon = plan->daemon_fds;

    if (terminal_open(plan->launch.options.terminal, &daemon[PIPE_STDOUT], &daemon[PIPE_STDERR],
                      err) < 0)
        return -1;
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (copy_fd(daemon[PIPE_STDERR], &plan->child_fds[fd], err) < 0)
            return -1;
    }
    return copy_fd(daemon[PIPE_STDOUT], &daemon[PIPE_STDIN], err);
}

static int open_pipes(struct plan *plan, struct error *err)
{
    int *child = plan->child_fds, *daemon = plan->daemon_fds;
    bool wants_stdin = plan->launch.options.wants_stdin;

    if (make_pipe(&daemon[PIPE_STDOUT], &child[STDOUT_FILENO], err) < 0 ||
        make_pipe(&daemon[PIPE_STDERR], &child[STDERR_FILENO], err) < 0)
        return -1;
    /* Tools such as ripgrep read a pipe in place of their files, so /dev/null comes first. */
    if (!wants_stdin)
        child[STDIN_FILENO] = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (child[STDIN_FILENO] < 0 && make_pipe(&child[STDIN_FILENO], &daemon[PIPE_STDIN], err) < 0)
        return -1;
    if (!wants_stdin)
        close_fd(&daemon[PIPE_STDIN]);
    return plan->launch.options.merge_stderr
               ? copy_fd(child[STDOUT_FILENO], &child[STDERR_FILENO], err)
               : 0;
}

static int open_stdio(struct plan *plan, struct spawn_failure *failure)
{
    bool terminal = plan->launch.options.terminal.rows;
    struct error *err = &failure->error;

    failure->step = terminal ? SPAWN_TERMINAL : SPAWN_SETUP;
    if ((terminal ? open_terminal(plan, err) : open_pipes(plan, err)) < 0)
        return -1;
    failure->step = SPAWN_SETUP;
    if (plan->program.script[0].len &&
        (plan->child_fds[SCRIPT_FD] = program_write_script(&plan->program, err)) < 0)
        return -1;
    return 0;
}

/* The user must own its pipes to reopen them as /dev/stdout, and gVisor cannot fchown one. */
static int open_stdio_as_user(struct plan *plan, struct spawn_failure *failure)
{
    struct error *err = &failure->error;
    __attribute__((cleanup(identity_return))) struct identity_loan loan = {0};

    /* Root can reopen any, and a keeper that had been root would lose its ambient capabilities. */
    if (plan->launch.cage.users.user && plan->cage.identity.uid != geteuid() &&
        plan->cage.identity.uid != 0 &&
        identity_borrow(&plan->cage.identity, &plan->arena, &loan) < 0) {
        failure->step = SPAWN_CAGE;
        return cage_describe(&plan->cage, CAGE_USER, errno, err);
    }
    return open_stdio(plan, failure);
}

static int plan_make(struct plan *plan, const int fds[START_FD_COUNT], struct cgroup *cgroup,
                     struct spawn_failure *failure)
{
    struct error *err = &failure->error;

    failure->step = SPAWN_SETUP;
    if (launch_decode(&plan->arena, fds, &plan->launch, err) < 0)
        return -1;
    failure->step = SPAWN_CAGE;
    if (cage_prepare(&plan->cage, &plan->arena, &plan->launch.cage, cgroup, err) < 0)
        return -1;
    failure->step = SPAWN_EXEC;
    if (!plan->launch.options.trial &&
        (plan_env(plan, err) < 0 ||
         program_resolve(&plan->arena, &plan->launch, plan->env, &plan->program, err) < 0))
        return -1;
    failure->step = SPAWN_SETUP;
    return open_stdio_as_user(plan, failure);
}

/*
 * From fork to exec, in the keeper's memory: only async-signal-safe calls, in this order. Returns
 * the step that failed. Signal handlers are at their defaults already, and all other descriptors
 * close on exec.
 */
static enum spawn_step become_command(const struct plan *plan, bool born_in_cgroup,
                                      enum cage_step *cage_step)
{
    struct report forked = {.type = REPORT_FORKED, .pid = getpid()};
    sigset_t none;

    if (setsid() < 0)
        return SPAWN_SETUP;
    /* Sent from here, because the command's first act may be to kill its keeper. */
    if (wire_send(KEEPER_SOCKET_FD, &forked, sizeof forked, plan->daemon_fds, PIPE_COUNT) < 0)
        return SPAWN_SETUP;
    /* The keeper holds 0 to 3 open, so no source is also a target. */
    for (int fd = 0; fd <= SCRIPT_FD; fd++) {
        if (plan->child_fds[fd] >= 0 && dup2(plan->child_fds[fd], fd) < 0)
            return SPAWN_SETUP;
    }
    if ((plan->launch.state_fd >= 0 && dup2(plan->launch.state_fd, STATE_FD) < 0) ||
        (plan->launch.options.terminal.rows && ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0))
        return SPAWN_SETUP;
    /* Fails only if someone has lowered the hard limit, which then stands. */
    (void)setrlimit(RLIMIT_NOFILE, &plan->launch.options.open_files);
    tree_take_mark(plan->launch.options.mark);
    if ((*cage_step = cage_enter(&plan->cage, born_in_cgroup)) != CAGE_ENTERED)
        return SPAWN_CAGE;
    if (workdir_enter(plan->launch.cwd, plan->launch.options.cwd_rule) < 0)
        return SPAWN_CWD;
    (void)sigemptyset(&none);
    (void)sigprocmask(SIG_SETMASK, &none, NULL);
    if ((*cage_step = cage_lock(&plan->cage)) != CAGE_ENTERED)
        return SPAWN_CAGE;
    if (workdir_make(plan->launch.cwd, plan->launch.options.cwd_rule) < 0)
        return SPAWN_CWD;
    if (plan->launch.options.trial)
        _exit(EXIT_SUCCESS);
    program_exec(&plan->program, plan->env.items);
    return SPAWN_EXEC;
}

static int describe(const struct plan *plan, struct child_failure cause,
                    struct spawn_failure *failure)
{
    struct error *err = &failure->error;

    failure->step = cause.step;
    switch (cause.step) {
    case SPAWN_CAGE:
        return cage_describe(&plan->cage, cause.cage_step, cause.errnum, err);
    case SPAWN_CWD:
        return error_errno(err, cause.errnum, "%s cwd %s",
                           plan->launch.options.cwd_rule == CWD_MAKE ? "make" : "chdir to",
                           plan->launch.cwd);
    case SPAWN_EXEC:
        return error_errno(err, cause.errnum, "exec %s", plan->program.argv[0]);
    default:
        return error_errno(err, cause.errnum, "set up the process");
    }
}

/* Under its filter the child may be able neither to write nor to exit, so it tells us in memory. */
static struct child_failure *shared_failure(void)
{
    static void *page = MAP_FAILED;

    if (page == MAP_FAILED)
        page = mmap(NULL, sizeof(struct child_failure), PROT_READ | PROT_WRITE,
                    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    return page == MAP_FAILED ? NULL : memset(page, 0, sizeof(struct child_failure));
}

_Noreturn static void run_child(const struct plan *plan, bool born_in_cgroup,
                                struct child_failure *cause)
{
    cause->step = become_command(plan, born_in_cgroup, &cause->cage_step);
    cause->errnum = errno;
    cause->failed = true;
    (void)syscall(SYS_exit_group, 127);
    __builtin_trap();
}

/* Moving a process into a version 2 cgroup can take many milliseconds; being born there does not.
 */
static pid_t fork_into(int cgroup)
{
    /* The kernel's struct clone_args, which older headers have without its last member. */
    struct {
        uint64_t flags, unused[3], exit_signal, more_unused[5], cgroup;
    } args = {.flags = CLONE_FLAG_VFORK | CLONE_FLAG_INTO_CGROUP,
              .exit_signal = SIGCHLD,
              .cgroup = (uint64_t)cgroup};

    return cgroup < 0 ? -1 : (pid_t)syscall(SYS_clone3, &args, sizeof args);
}

/*
 * Otherwise vfork, because copying even this small process costs a fifth of a shell's start. Both
 * return when the child has executed or failed; if the child hangs first, on a dead mount, the
 * daemon ends both.
 */
__attribute__((noinline)) static pid_t fork_command(const struct plan *plan,
                                                    struct child_failure *cause)
{
    pid_t pid = fork_into(cgroup_unified_fd(plan->cage.cgroup));

    if (pid == 0)
        run_child(plan, true, cause);
    // NOLINTBEGIN(clang-analyzer-*.vfork,clang-analyzer-unix.Vfork): it writes only `cause`
    if (pid < 0 && (pid = vfork()) == 0)
        run_child(plan, false, cause);
    // NOLINTEND(clang-analyzer-*.vfork,clang-analyzer-unix.Vfork)
    return pid;
}

int spawn_command(const int fds[START_FD_COUNT], struct guard *guard, struct spawned *spawned,
                  struct spawn_failure *failure)
{
    __attribute__((cleanup(plan_done))) struct plan plan = {
        .cage.ruleset = -1, .child_fds = {-1, -1, -1, -1}, .daemon_fds = {-1, -1, -1}};
    scoped_fd int from_child = -1;
    scoped_fd int to_keeper = -1;
    struct child_failure *cause = shared_failure();
    char nothing;

    if (!cause)
        return error_errno(&failure->error, errno, "set up the process");
    if (plan_make(&plan, fds, &guard->cgroup, failure) < 0 ||
        make_pipe(&from_child, &to_keeper, &failure->error) < 0)
        return -1;
    heritage_raise_oom_score(true);
    pid_t pid = fork_command(&plan, cause);
    int errnum = errno;
    heritage_raise_oom_score(false);
    if (pid < 0)
        return error_errno(&failure->error, errnum, "fork");
    /* A change of user resets this, and the child made its own in our memory. */
    if (plan.launch.cage.users.user)
        (void)prctl(PR_SET_DUMPABLE, 0);
    /* Emulators turn vfork into fork. The pipe closes when the child has executed or ended. */
    close_fd(&to_keeper);
    if (read(from_child, &nothing, 1) <= 0 && cause->failed) {
        (void)waitpid(pid, NULL, 0);
        return describe(&plan, *cause, failure);
    }
    guard_begin(guard, &plan.launch.cage.rules, &plan.cage.enforced);
    *spawned = (struct spawned){pid, plan.launch.options, plan.cage.enforced};
    return 0;
}
