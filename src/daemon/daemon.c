#include "daemon.h"

#include <event2/event.h>
#include <signal.h>

#include "execd/api/job.h"
#include "execd/api/mcp/mcp.h"
#include "execd/api/opensandbox/opensandbox.h"
#include "execd/api/v1/v1.h"
#include "execd/base/clock.h"
#include "execd/base/log.h"
#include "execd/base/signals.h"
#include "execd/host/features.h"
#include "execd/host/meter.h"
#include "execd/http/client.h"
#include "execd/jupyter/jupyter.h"
#include "floor.h"
#include "init.h"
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
    struct confiner *confiner;
    struct supervisor *supervisor;
    struct features *features;
    struct jobs *jobs;
    struct ports *ports;
    struct http_client *client;
    struct meter meter;
    struct jupyter *jupyter;
    struct init init;
    struct v1_settings v1;
    struct opensandbox_settings opensandbox;
    struct sandbox_name name;
    struct mount mounts[4];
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

static void stop(void *arg)
{
    struct daemon *daemon = arg;

    daemon->stop_by_ms = clock_now_ms() + STOP_TOTAL_MS;
    listeners_done(&daemon->listeners);
    http_server_drain(daemon->server);
    jobs_stop(daemon->jobs);
    supervisor_stop(daemon->supervisor, STOP_GRACE_MS);
    timer_after(daemon->stop_timer, 0);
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
    stop(daemon);
}

static int catch_stop_signals(struct daemon *daemon, struct error *err)
{
    struct sigaction hangup = {0};

    (void)sigaction(SIGHUP, NULL, &hangup);
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++) {
        if (stop_signals[i] == SIGHUP && hangup.sa_handler == SIG_IGN)
            continue; /* nohup */
        daemon->signals[i] = evsignal_new(daemon->base, stop_signals[i], on_stop_signal, daemon);
        if (!daemon->signals[i] || event_add(daemon->signals[i], NULL) < 0)
            return error_no_memory(err);
    }
    return 0;
}

/* Until the daemon is ready to act on them, they wait: a PID 1 without a handler would lose them.
 */
static void hold_stop_signals(bool hold)
{
    sigset_t held;

    (void)sigemptyset(&held);
    for (size_t i = 0; hold && i < COUNT_OF(stop_signals); i++)
        (void)sigaddset(&held, stop_signals[i]);
    (void)sigprocmask(SIG_SETMASK, &held, NULL);
}

static void on_libevent_message(int severity, const char *message)
{
    if (severity >= EVENT_LOG_WARN)
        log_event("daemon.libevent", "message=\"%s\"", message);
}

static int start_core(struct daemon *daemon, const struct options *options, struct error *err)
{
    /* These come as errors from the calls that cause them. Keepers undo this for commands. */
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    event_set_log_callback(on_libevent_message);
    daemon->base = event_base_new();
    if (!daemon->base || !(daemon->stop_timer = evtimer_new(daemon->base, on_stop_timer, daemon)) ||
        timers_reserve(daemon->stop_timer) < 0)
        return error_errno(err, errno, "make the event loop");
    if (floor_make(options, &daemon->confiner, err) < 0 ||
        supervisor_new(daemon->base, &options->supervisor, options->state_dir, daemon->confiner,
                       &daemon->supervisor, err) < 0 ||
        (options->policy && floor_prove(daemon->base, daemon->supervisor, err) < 0))
        return -1;
    daemon->features = features_new(daemon->supervisor);
    daemon->jobs = jobs_new(daemon->base, confiner_policy(daemon->confiner));
    daemon->ports = ports_new(daemon->base, daemon->supervisor);
    daemon->client = http_client_new(daemon->base);
    meter_init(&daemon->meter, confiner_cgroups(daemon->confiner));
    return daemon->features && daemon->jobs && daemon->ports && daemon->client
               ? 0
               : error_no_memory(err);
}

static int connect_jupyter(struct daemon *daemon, const struct options *options, struct error *err)
{
    struct jupyter_config config = {options->jupyter_host, options->jupyter_token,
                                    options->supervisor.max_sessions, options->http.max_body_bytes};

    if (config.url && jupyter_new(daemon->base, daemon->client, &config, &daemon->jupyter, err) < 0)
        return error_wrap(err, "--jupyter-host");
    return 0;
}

/* Whoever sets one of these relies on it. */
static int refuse_missing_features(const struct options *options, bool has_token, struct error *err)
{
    const char *lifecycle = getenv("OPENSANDBOX_LIFECYCLE");

    if (options->init_auth && !has_token)
        return error_invalid(err, "--init-auth needs --access-token");
    if (options->isolation_config)
        return error_invalid(err,
                             "--isolation-config: there are no isolated sessions; see --policy");
    if (lifecycle && *lifecycle)
        return error_invalid(
            err,
            "OPENSANDBOX_LIFECYCLE: there are no lifecycle hooks; run them from the entrypoint");
    return 0;
}

static int start(struct daemon *daemon, struct options *options, struct error *err)
{
    struct access access = {.any_host = options->allow_unauthenticated,
                            .origins = options->origins};

    if (secrets_take(options, &access.token, err) < 0 ||
        refuse_missing_features(options, access.token.set, err) < 0 ||
        log_configure((int)options->log_level, options->log_file, err) < 0)
        return -1;
    hold_stop_signals(true);
    if (start_core(daemon, options, err) < 0 || connect_jupyter(daemon, options, err) < 0)
        return -1;

    daemon->v1 = (struct v1_settings){&options->supervisor, &options->http, options->state_dir};
    daemon->opensandbox.line_endings = (enum line_endings)options->line_endings;
    daemon->opensandbox.omit_exit_codes = options->sse_legacy_compat;
    daemon->opensandbox.name = &daemon->name;
    daemon->opensandbox.ptys = ptys_new(options->supervisor.max_sessions);
    daemon->mounts[0] = (struct mount){&v1_dialect, &daemon->v1};
    daemon->mounts[1] = (struct mount){&opensandbox_dialect, &daemon->opensandbox};
    daemon->mounts[2] = (struct mount){&opensandbox_files_dialect, NULL};
    daemon->mounts[3] = (struct mount){&mcp_dialect, NULL};
    daemon->api = (struct api){.base = daemon->base,
                               .supervisor = daemon->supervisor,
                               .confiner = daemon->confiner,
                               .features = daemon->features,
                               .jobs = daemon->jobs,
                               .ports = daemon->ports,
                               .client = daemon->client,
                               .meter = &daemon->meter,
                               .jupyter = daemon->jupyter,
                               .access = access,
                               .awaits_init = options->runtime_init,
                               .init_needs_token = options->init_auth,
                               .started_ms = clock_now_ms(),
                               .active_ms = clock_now_ms(),
                               .mounts = daemon->mounts,
                               .mount_count = COUNT_OF(daemon->mounts)};
    struct http_service service = api_service(&daemon->api);
    daemon->server = http_server_new(daemon->base, &options->http, &service);
    if (!daemon->server || !daemon->opensandbox.ptys)
        return error_no_memory(err);
    if (supervisor_make_id(daemon->api.instance_id, err) < 0 ||
        listeners_open(&daemon->listeners, options, access.token.set, daemon->server, err) < 0)
        return -1;
    for (size_t i = 0; i < daemon->listeners.count; i++) {
        const struct listening *item = &daemon->listeners.items[i];
        if (address_port(&item->address))
            ports_add_own(daemon->ports, address_port(&item->address), item->file.st_ino);
    }
    /* Last, so that the command can call the API at once. */
    daemon->init =
        (struct init){.on_exit = stop, .arg = daemon, .jupyter_token = options->jupyter_token};
    if ((options->init
             ? init_start(&daemon->init, daemon->base, daemon->supervisor, options->command, err)
             : catch_stop_signals(daemon, err)) < 0)
        return -1;
    hold_stop_signals(false);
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
    /* A worker that hangs on a dead mount may still wake, and look at the policy. */
    bool workers_gone = jobs_free(daemon->jobs);
    api_done(&daemon->api);
    jupyter_free(daemon->jupyter);
    http_client_free(daemon->client);
    ports_free(daemon->ports);
    ptys_free(daemon->opensandbox.ptys);
    features_free(daemon->features);
    supervisor_free(daemon->supervisor);
    if (workers_gone)
        confiner_free(daemon->confiner);
    init_done(&daemon->init);
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++)
        event_drop(&daemon->signals[i]);
    event_drop(&daemon->stop_timer);
    if (daemon->base)
        event_base_free(daemon->base);
}

static int serve(struct daemon *daemon, const struct options *options, struct error *err)
{
    if (event_base_dispatch(daemon->base) < 0)
        return error_errno(err, errno, "run the event loop");
    if (supervisor_stopped(daemon->supervisor))
        log_event("daemon.stopped", "pid=%d", getpid());
    else if (options->init) /* the status is the command's, whatever else has happened */
        log_event("daemon.stopped", "pid=%d survivors=true", getpid());
    else
        return error_set(err, ERROR_INTERNAL, "stopped, but some processes outlived SIGKILL");
    return 0;
}

int daemon_run(struct options *options, int *status, struct error *err)
{
    __attribute__((cleanup(daemon_done))) struct daemon daemon = {0};
    int result = start(&daemon, options, err) < 0 ? -1 : serve(&daemon, options, err);

    *status = daemon.init.status;
    return result;
}
