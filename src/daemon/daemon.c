#include "daemon.h"

#include <event2/event.h>
#include <signal.h>

#include "execd/api/opensandbox/opensandbox.h"
#include "execd/api/v1/v1.h"
#include "execd/base/clock.h"
#include "execd/base/log.h"
#include "execd/base/signals.h"
#include "listeners.h"
#include "secrets.h"

/* Within the 10 s that container runtimes give before their SIGKILL. */
#define STOP_GRACE_MS 3000
#define STOP_TOTAL_MS 9000
#define STOP_POLL_MS 2

static const int stop_signals[] = {SIGTERM, SIGINT, SIGHUP};

struct daemon {
    struct event_base *base;
    struct event *signals[COUNT_OF(stop_signals)];
    struct event *stop_timer;
    struct supervisor *supervisor;
    struct opensandbox_settings opensandbox;
    struct mount mounts[2];
    struct api api;
    struct http_server *server;
    struct listeners listeners;
    uint64_t stop_by_ms; /* 0 while serving */
};

static void on_stop_timer(int fd, short what, void *arg)
{
    struct daemon *daemon = arg;
    (void)fd;
    (void)what;

    if ((supervisor_stopped(daemon->supervisor) && http_server_idle(daemon->server)) ||
        clock_now_ms() >= daemon->stop_by_ms)
        (void)event_base_loopbreak(daemon->base);
    else
        timer_after(daemon->stop_timer, STOP_POLL_MS);
}

static void on_stop_signal(int signal, short what, void *arg)
{
    struct daemon *daemon = arg;
    char name[SIGNAL_NAME_SIZE];
    (void)what;

    /* Whoever asks twice has no time for grace. */
    if (daemon->stop_by_ms) {
        supervisor_stop(daemon->supervisor, 0);
        return;
    }
    log_event("daemon.stopping", "signal=%s", signal_name(signal, name));
    daemon->stop_by_ms = clock_now_ms() + STOP_TOTAL_MS;
    listeners_done(&daemon->listeners);
    http_server_drain(daemon->server);
    supervisor_stop(daemon->supervisor, STOP_GRACE_MS);
    timer_after(daemon->stop_timer, 0);
}

static int catch_signals(struct daemon *daemon, struct error *err)
{
    struct sigaction hangup = {0};
    sigset_t none;

    /* These come as errors from the calls that cause them. Keepers undo this for commands. */
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    (void)sigaction(SIGHUP, NULL, &hangup);
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++) {
        if (stop_signals[i] == SIGHUP && hangup.sa_handler == SIG_IGN)
            continue; /* nohup */
        daemon->signals[i] = evsignal_new(daemon->base, stop_signals[i], on_stop_signal, daemon);
        if (!daemon->signals[i] || event_add(daemon->signals[i], NULL) < 0)
            return error_no_memory(err);
    }
    (void)sigemptyset(&none);
    (void)sigprocmask(SIG_SETMASK, &none, NULL);
    return 0;
}

static void on_libevent_message(int severity, const char *message)
{
    if (severity >= EVENT_LOG_WARN)
        log_event("daemon.libevent", "message=\"%s\"", message);
}

static int start(struct daemon *daemon, struct options *options, struct error *err)
{
    struct access access = {.any_host = options->allow_unauthenticated,
                            .origins = options->origins};

    if (secrets_take(options, &access.token, err) < 0)
        return -1;
    event_set_log_callback(on_libevent_message);
    daemon->base = event_base_new();
    if (!daemon->base || !(daemon->stop_timer = evtimer_new(daemon->base, on_stop_timer, daemon)))
        return error_errno(err, errno, "make the event loop");
    if (catch_signals(daemon, err) < 0 ||
        supervisor_new(daemon->base, &options->supervisor, options->state_dir, &daemon->supervisor,
                       err) < 0)
        return -1;

    daemon->opensandbox.line_endings = (enum line_endings)options->line_endings;
    daemon->mounts[0] = (struct mount){&v1_dialect, NULL};
    daemon->mounts[1] = (struct mount){&opensandbox_dialect, &daemon->opensandbox};
    daemon->api = (struct api){.base = daemon->base,
                               .supervisor = daemon->supervisor,
                               .access = access,
                               .mounts = daemon->mounts,
                               .mount_count = COUNT_OF(daemon->mounts)};
    struct http_service service = api_service(&daemon->api);
    daemon->server = http_server_new(daemon->base, &options->http, &service);
    if (!daemon->server)
        return error_no_memory(err);
    if (listeners_open(&daemon->listeners, options, access.token.set, daemon->server, err) < 0)
        return -1;
    log_event("daemon.ready", "version=" PACKAGE_VERSION " pid=%d token=%s", getpid(),
              access.token.set ? "required" : "none");
    return 0;
}

static void daemon_done(struct daemon *daemon)
{
    sigset_t all;

    /* The handlers go with the loop, and one more SIGTERM must not turn a clean stop into a death.
     */
    (void)sigfillset(&all);
    (void)sigprocmask(SIG_SETMASK, &all, NULL);
    listeners_done(&daemon->listeners);
    http_server_free(daemon->server);
    api_done(&daemon->api);
    supervisor_free(daemon->supervisor);
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++)
        event_drop(&daemon->signals[i]);
    event_drop(&daemon->stop_timer);
    if (daemon->base)
        event_base_free(daemon->base);
}

int daemon_run(struct options *options, struct error *err)
{
    __attribute__((cleanup(daemon_done))) struct daemon daemon = {0};

    if (start(&daemon, options, err) < 0)
        return -1;
    if (event_base_dispatch(daemon.base) < 0)
        return error_errno(err, errno, "run the event loop");
    if (!supervisor_stopped(daemon.supervisor))
        return error_set(err, ERROR_INTERNAL, "stopped, but some processes outlived SIGKILL");
    log_event("daemon.stopped", "pid=%d", getpid());
    return 0;
}
