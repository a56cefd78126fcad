/* From a spec to a process whose keeper has its orders, at once or when its turn has come. */
#include <event2/event.h>

#include "execd/base/clock.h"
#include "session_internal.h"
#include "tree.h"

static int set_cwd(struct process *process, const char *cwd, struct error *err)
{
    const struct session *session = process->run ? process->run->session : NULL;
    const char *base =
        session && session->state.cwd ? session->state.cwd : process->supervisor->cwd;
    const char **kept = &process->record.cwd;

    *kept = cwd ? cwd : base;
    if (cwd && *cwd != '/' && *base == '/')
        *kept = arena_join(&process->arena, base[1] ? base : "", '/', cwd);
    else if (*kept != process->supervisor->cwd)
        (void)arena_keep(&process->arena, kept);
    return *kept ? 0 : error_no_memory(err);
}

static int launch(struct process *process, const struct process_spec *spec, struct error *err)
{
    struct supervisor *supervisor = process->supervisor;
    scoped_arena struct arena arena = {0};
    scoped_buf struct buf script = {0};

    process->record.state = PROCESS_STARTING;
    if (keeper_pool_needs_marks(supervisor->keepers) && tree_make_mark(&process->mark, err) < 0)
        return -1;
    process->suspect.kills_at_start = oom_watch_kills(confiner_oom(supervisor->confiner));

    struct cage_request cage = {.user = spec->user, .confinement = &spec->confinement};
    struct launch launch = {.argv = spec->argv,
                            .env = spec->env,
                            .command = spec->command,
                            .cwd = spec->cwd ? process->record.cwd : NULL,
                            .state_fd = -1,
                            .options = {.mark = process->mark,
                                        .terminal = process->record.pty,
                                        .cwd_rule = spec->make_cwd ? CWD_MAKE : CWD_EXISTS,
                                        .wants_stdin = spec->stdin_open || spec->input.len,
                                        .merge_stderr = spec->merge_stderr,
                                        .hang_up = spec->hang_up,
                                        .keep_account_env = spec->keep_account_env,
                                        .absolute_path_only = spec->absolute_path_only}};
    if (process->run && run_plan(process->run, &arena, &script, &launch, err) < 0)
        return -1;
    return supervisor_launch(supervisor, &launch, &cage, process_on_report, process,
                             &process->keeper, err);
}

static void start_clock(struct process *process)
{
    process->record.started_unix_ms = clock_unix_ms();
    process->started_ms = process->pipes.quiet_since_ms = clock_now_ms();
}

int process_take_turn(struct process *process, struct error *err)
{
    const struct process_spec *spec = &process->run->spec;
    const char *cwd = process->record.cwd;

    start_clock(process);
    if (set_cwd(process, spec->cwd, err) == 0)
        return launch(process, spec, err);
    process->record.cwd = cwd;
    return -1;
}

static int set_up(struct process *process, const struct process_spec *spec, struct session *session,
                  struct error *err)
{
    struct supervisor *supervisor = process->supervisor;
    const struct supervisor_limits *limits = &supervisor->limits;
    struct process_record *record = &process->record;

    process->log = output_log_new(supervisor->logs,
                                  spec->pty.rows ? limits->terminal_log_bytes : limits->log_bytes);
    process->timer = evtimer_new(supervisor->base, process_on_timer, process);
    if (pipes_init(&process->pipes, process->log, spec, process_on_pipes_changed, err) < 0)
        return -1;
    process->pipes.output_ms = &supervisor->output_ms;
    if (!process->log || !process->timer || !arena_keep(&process->arena, &record->command) ||
        !arena_keep_strings(&process->arena, &record->argv))
        return error_no_memory(err);
    start_clock(process);
    if ((session && run_new(process, session, spec, err) < 0) ||
        set_cwd(process, spec->cwd, err) < 0)
        return -1;
    if (!process->run)
        return launch(process, spec, err);
    return run_may_start(process->run) ? launch(process, &process->run->spec, err) : 0;
}

int process_new(struct supervisor *supervisor, const struct process_spec *spec,
                struct session *session, struct process **made, struct error *err)
{
    struct process *process = calloc(1, sizeof *process);

    if (!process)
        return error_no_memory(err);
    process->record = (struct process_record){.named = spec->id != NULL,
                                              .tag = spec->tag,
                                              .argv = spec->argv,
                                              .command = spec->command,
                                              .pty = spec->pty,
                                              .state = PROCESS_QUEUED,
                                              .tree_alive = true,
                                              .stdin_bytes = spec->input.len,
                                              .exit_code = -1};
    process->supervisor = supervisor;
    process->references = 1;
    list_init(&process->watchers);
    list_init(&process->in_bucket);
    list_init(&process->in_stage);
    process->keep_failure = spec->keep_failure;
    process->timeout_ms = spec->timeout_ms;
    process->idle_timeout_ms = spec->idle_timeout_ms;
    process->grace_ms = spec->kill_grace_ms;
    process->timeout_grace_ms = spec->hard_timeout ? 0 : spec->kill_grace_ms;
    process->input_bytes = spec->input.len;
    process->text_bytes = process_spec_bytes(spec) - spec->input.len;
    supervisor->spec_bytes += process->input_bytes + process->text_bytes;

    if (set_up(process, spec, session, err) < 0) {
        process_unref(process);
        return -1;
    }
    process_arm_timer(process);
    *made = process;
    return 0;
}
