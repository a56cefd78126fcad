#include "spawn.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "execd/base/env.h"
#include "execd/confine/identity.h"
#include "program.h"
#include "wire.h"

/* Everything is made ready before the fork. */
struct plan {
    struct arena arena;
    struct launch launch;
    struct identity identity;
    struct strings env;
    struct program program;
    int child_fds[SCRIPT_FD + 1]; /* by the number that each gets */
    int daemon_fds[PIPE_COUNT];
};

struct child_failure {
    enum spawn_step step;
    int errnum;
};

static void plan_done(struct plan *plan)
{
    for (size_t i = 0; i < COUNT_OF(plan->child_fds); i++)
        close_fd(&plan->child_fds[i]);
    wire_close_fds(plan->daemon_fds);
    launch_done(&plan->launch);
    arena_done(&plan->arena);
}

/* POSIX allows no . or .. in PWD. Without the variable, programs ask the kernel. */
static bool is_plain_path(const char *path)
{
    for (const char *at = path; (at = strstr(at, "/.")); at++) {
        const char *after = at + (at[2] == '.' ? 3 : 2);
        if (!*after || *after == '/')
            return false;
    }
    return *path == '/';
}

static int plan_env(struct plan *plan, struct error *err)
{
    const struct launch *launch = &plan->launch;
    const char *name = plan->identity.name;
    struct arena *arena = &plan->arena;
    const char *derived[4];
    size_t count = 0;

    if (launch->cwd)
        derived[count++] =
            is_plain_path(launch->cwd) ? arena_join(arena, "PWD", '=', launch->cwd) : "PWD";
    if (launch->user && !launch->options.keep_account_env) {
        derived[count++] = arena_join(arena, "HOME", '=', plan->identity.home);
        derived[count++] = name ? arena_join(arena, "USER", '=', name) : "USER";
        derived[count++] = name ? arena_join(arena, "LOGNAME", '=', name) : "LOGNAME";
    }
    for (size_t i = 0; i < count; i++) {
        if (!derived[i])
            return error_no_memory(err);
    }
    struct strings layers[] = {launch->base_env, {derived, count}, launch->env};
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

static int open_stdio(struct plan *plan, struct error *err)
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
    if (plan->program.needs_script &&
        (child[SCRIPT_FD] = program_write_script(plan->launch.command, err)) < 0)
        return -1;
    return 0;
}

/* The user must own its pipes to reopen them as /dev/stdout, and gVisor cannot fchown one. */
static int open_stdio_as_user(struct plan *plan, struct error *err)
{
    uid_t self = geteuid();

    if (!plan->launch.user || plan->identity.uid == self)
        return open_stdio(plan, err);
    if (seteuid(plan->identity.uid) < 0)
        return error_errno(err, errno, "switch to user %s", plan->launch.user);
    int result = open_stdio(plan, err);
    /* A keeper that is stuck as somebody else must not serve again. */
    if (seteuid(self) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0)
        _exit(EXIT_FAILURE);
    return result;
}

static int plan_make(struct plan *plan, int launch_fd, struct spawn_failure *failure)
{
    struct error *err = &failure->error;

    failure->step = SPAWN_SETUP;
    if (launch_decode(&plan->arena, launch_fd, &plan->launch, err) < 0)
        return -1;
    failure->step = SPAWN_USER;
    if (plan->launch.user &&
        identity_resolve(&plan->arena, plan->launch.user, &plan->identity, err) < 0)
        return -1;
    failure->step = SPAWN_EXEC;
    if (plan_env(plan, err) < 0 ||
        program_resolve(&plan->arena, &plan->launch, plan->env, &plan->program, err) < 0)
        return -1;
    failure->step = SPAWN_SETUP;
    return open_stdio_as_user(plan, err);
}

/*
 * From fork to exec, in the keeper's memory: only async-signal-safe calls, in this order. Returns
 * the step that failed. Signal handlers are at their defaults already, and all other descriptors
 * close on exec.
 */
static enum spawn_step become_command(const struct plan *plan)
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
    /* Fails only if someone has lowered the hard limit, which then stands. */
    (void)setrlimit(RLIMIT_NOFILE, &plan->launch.options.open_files);
    if (plan->launch.user && identity_assume(&plan->identity) < 0)
        return SPAWN_USER;
    if (plan->launch.cwd && chdir(plan->launch.cwd) < 0)
        return SPAWN_CWD;
    (void)sigemptyset(&none);
    (void)sigprocmask(SIG_SETMASK, &none, NULL);
    program_exec(&plan->program, plan->env.items);
    return SPAWN_EXEC;
}

static int describe(const struct plan *plan, struct child_failure cause,
                    struct spawn_failure *failure)
{
    struct error *err = &failure->error;

    failure->step = cause.step;
    switch (cause.step) {
    case SPAWN_USER:
        return error_errno(err, cause.errnum, "switch to user %s", plan->launch.user);
    case SPAWN_CWD:
        return error_errno(err, cause.errnum, "chdir to cwd %s", plan->launch.cwd);
    case SPAWN_EXEC:
        return error_errno(err, cause.errnum, "exec %s", plan->program.argv[0]);
    default:
        return error_errno(err, cause.errnum, "set up the process");
    }
}

/*
 * vfork, because copying even this small process costs a fifth of a shell's start. It returns when
 * the child has executed or failed; if the child hangs first, on a dead mount, the daemon ends
 * both. The failure goes through a pipe, since emulators turn vfork into fork.
 */
__attribute__((noinline)) static pid_t fork_command(const struct plan *plan, int failure_fd)
{
    // NOLINTBEGIN(clang-analyzer-*.vfork,clang-analyzer-unix.Vfork): it writes only its own locals
    pid_t pid = vfork();

    if (pid == 0) {
        struct child_failure cause = {.step = become_command(plan)};
        cause.errnum = errno;
        _exit(write(failure_fd, &cause, sizeof cause) < 0 ? 126 : 127);
    }
    // NOLINTEND(clang-analyzer-*.vfork,clang-analyzer-unix.Vfork)
    return pid;
}

pid_t spawn_command(int launch_fd, struct spawn_failure *failure)
{
    __attribute__((cleanup(plan_done))) struct plan plan = {.child_fds = {-1, -1, -1, -1},
                                                            .daemon_fds = {-1, -1, -1}};
    scoped_fd int from_child = -1;
    scoped_fd int to_keeper = -1;
    struct child_failure cause;

    if (plan_make(&plan, launch_fd, failure) < 0 ||
        make_pipe(&from_child, &to_keeper, &failure->error) < 0)
        return -1;
    pid_t pid = fork_command(&plan, to_keeper);
    if (pid < 0)
        return error_errno(&failure->error, errno, "fork");
    /* A change of user resets this, and the child made its own in our memory. */
    if (plan.launch.user)
        (void)prctl(PR_SET_DUMPABLE, 0);
    close_fd(&to_keeper);
    if (read(from_child, &cause, sizeof cause) != sizeof cause)
        return pid;
    (void)waitpid(pid, NULL, 0);
    return describe(&plan, cause, failure);
}
