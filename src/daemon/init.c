#include "init.h"

#include <event2/event.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "execd/base/clock.h"
#include "execd/base/log.h"
#include "execd/base/signals.h"
#include "execd/confine/oom_score.h"

static bool is_forwarded(int signal)
{
    static const int plain[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGUSR1, SIGUSR2,
                                SIGALRM, SIGTERM, SIGCONT, SIGPWR,  SIGWINCH};

    for (size_t i = 0; i < COUNT_OF(plain); i++) {
        if (plain[i] == signal)
            return true;
    }
    /* Images name these as their stop signal; systemd's is SIGRTMIN+3. */
    return signal >= SIGRTMIN && signal <= SIGRTMAX;
}

static void on_signal(int signal, short what, void *arg)
{
    const struct init *init = arg;
    (void)what;

    if (init->pid)
        (void)kill(init->pid, signal);
}

static void on_child(void *arg, pid_t pid, int status)
{
    struct init *init = arg;

    if (pid != init->pid)
        return;
    init->pid = 0;
    init->status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    log_event("init.exit", "exit_code=%d", init->status);
    init->on_exit(init->arg);
}

/* The daemon has one thread at this point, so the child may call what it likes. */
static void become_command(char **argv, struct rlimit open_files)
{
    bool foreground = tcgetpgrp(STDIN_FILENO) == getpgrp();
    struct oom_score score;
    sigset_t none;

    /* In a group of its own, so that what a terminal sends does not reach it twice. */
    if (setpgid(0, 0) == 0 && foreground)
        (void)tcsetpgrp(STDIN_FILENO, getpgrp());
    (void)setrlimit(RLIMIT_NOFILE, &open_files);
    /* No request has been read yet, so this copy of the daemon's memory holds no access token. */
    (void)prctl(PR_SET_DUMPABLE, 1);
    oom_score_open(&score);
    oom_score_raise(&score, OOM_RAISE_INIT);
    signals_reset();
    (void)sigemptyset(&none);
    (void)sigprocmask(SIG_SETMASK, &none, NULL);
    (void)execvp(argv[0], argv);
}

/* Returns an errno. */
static int run(struct init *init, char **argv, struct rlimit open_files)
{
    sigset_t all, before;
    int ends[2], errnum = 0;

    if (pipe2(ends, O_CLOEXEC) < 0)
        return errno;
    scoped_fd int from_child = ends[0];
    scoped_fd int to_daemon = ends[1];
    (void)sigfillset(&all);
    (void)sigprocmask(SIG_SETMASK, &all, &before);
    pid_t pid = fork();
    if (pid == 0) {
        if (init->jupyter_token)
            (void)setenv("JUPYTER_TOKEN", init->jupyter_token, 1);
        become_command(argv, open_files);
        errnum = errno;
        _exit(write(to_daemon, &errnum, sizeof errnum) < 0 ? 126 : 127);
    }
    errnum = pid < 0 ? errno : 0;
    close_fd(&to_daemon);
    if (pid > 0 && read(from_child, &errnum, sizeof errnum) > 0)
        (void)waitpid(pid, NULL, 0);
    (void)sigprocmask(SIG_SETMASK, &before, NULL);
    init->pid = errnum ? 0 : pid;
    return errnum;
}

int init_start(struct init *init, struct event_base *base, struct supervisor *supervisor,
               char **argv, struct error *err)
{
    for (int signal = 1; signal < NSIG; signal++) {
        if (!is_forwarded(signal))
            continue;
        if (!(init->signals[signal] = evsignal_new(base, signal, on_signal, init)))
            return error_no_memory(err);
        /* An emulator may keep some for itself. */
        (void)event_add(init->signals[signal], NULL);
    }
    /* The daemon's log goes on while the command has the terminal. */
    (void)signal(SIGTTOU, SIG_IGN);
    supervisor_share_children(supervisor, on_child, init);

    int errnum = run(init, argv, supervisor_open_files(supervisor));
    if (errnum) {
        init->status = errnum == ENOENT ? 127 : 126;
        return error_errno(err, errnum, "--init: exec %s", argv[0]);
    }
    log_event("init.start", "pid=%d", init->pid);
    return 0;
}

void init_done(struct init *init)
{
    for (size_t i = 0; i < COUNT_OF(init->signals); i++)
        event_drop(&init->signals[i]);
}
