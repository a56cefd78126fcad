/* A process in a session: its place in the queue, the state that it gets, the one that it leaves.
 */
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "execd/base/env.h"
#include "execd/base/journal.h"
#include "execd/base/log.h"
#include "session_internal.h"
#include "terminal.h"

static int keep_env(struct run *run, struct error *err)
{
    struct arena *arena = &run->process->arena;
    const char *for_terminal[] = {TERMINAL_TYPE, TERMINAL_LOCALE};
    size_t count = shell_state_has(&run->session->state, "LANG") ? 1 : 2;
    struct strings layers[] = {{for_terminal, run->own.terminal ? count : 0}, run->spec.env};

    if (!arena_keep_strings(arena, &layers[1]))
        return error_no_memory(err);
    if (env_merge(arena, layers, COUNT_OF(layers), &run->spec.env, err) < 0)
        return -1;
    if (!run->opening)
        run->own.env = run->spec.env;
    return 0;
}

int run_new(struct process *process, struct session *session, const struct process_spec *spec,
            struct error *err)
{
    struct process_record *record = &process->record;
    struct run *run = process->run = arena_alloc(&process->arena, 1, sizeof *run);

    if (!run)
        return error_no_memory(err);
    *run = (struct run){.process = process,
                        .session = session,
                        .opening = !session->state.shell,
                        .spec = *spec,
                        .own = {.cwd = spec->cwd && !spec->keeps_cwd, .terminal = spec->pty.rows},
                        .state_fd = -1};
    session->references++;
    list_init(&run->node);
    if (spec->takes_turn)
        list_append(&session->queue, &run->node);

    /* Nothing of the request may stay behind. Its input is with the pipes. */
    run->spec.id = run->spec.session = NULL;
    run->spec.input.data = NULL;
    run->spec.command = record->command;
    run->spec.user = session->spec.user;
    run->spec.confinement = session->spec.confinement;
    record->session = session->spec.id;
    return arena_keep(&process->arena, &run->spec.cwd) ? keep_env(run, err) : error_no_memory(err);
}

static void leave_queue(struct run *run)
{
    const struct list *queue = &run->session->queue;
    bool had_turn = queue->next == &run->node;

    close_fd(&run->state_fd);
    list_remove(&run->node);
    if (had_turn && !list_empty(queue))
        process_arm_timer(container_of(queue->next, struct run, node)->process);
}

void run_free(struct run *run)
{
    if (!run)
        return;
    leave_queue(run);
    session_unref(run->session);
}

bool run_may_start(const struct run *run)
{
    return !run->spec.takes_turn || run->session->queue.next == &run->node;
}

/* Descendants inherit it, so it is emptied once it has been read. dash opens it anew, as its user.
 */
static int make_state_file(struct run *run, struct error *err)
{
    run->state_fd = memfd_create("execd-session", MFD_CLOEXEC);
    if (run->state_fd < 0 || fchmod(run->state_fd, 0666) < 0)
        return error_errno(err, errno, "make a file for the session's state");
    return 0;
}

int run_plan(struct run *run, struct arena *arena, struct buf *script, struct launch *launch,
             struct error *err)
{
    const struct session *session = run->session;
    const struct strings layers[] = {session->foreign_env, run->spec.env};
    enum shell_keep keep = !run->spec.takes_turn        ? KEEP_NOTHING
                           : session->spec.exports_only ? KEEP_EXPORTS
                                                        : KEEP_ALL;

    shell_state_script(&session->state, &run->own, keep, run->spec.command, script);
    if (!(launch->command = buf_string(script)))
        return error_no_memory(err);
    if (env_merge(arena, layers, COUNT_OF(layers), &launch->env, err) < 0 ||
        (run->spec.takes_turn && make_state_file(run, err) < 0))
        return -1;
    if (keep == KEEP_NOTHING && strlen(run->spec.command) < MAX_ARGUMENT_BYTES / 2)
        launch->bare_command = run->spec.command;
    launch->state_fd = run->state_fd;
    launch->options.in_session = true;
    launch->options.shell = session->state.shell;
    launch->options.bare_env = !run->opening;
    if (!run->opening && !run->spec.cwd) {
        launch->cwd = run->process->record.cwd;
        launch->options.cwd_rule = CWD_MAY_BE_GONE;
    }
    return 0;
}

static int save_state(struct run *run, struct error *err)
{
    struct session *session = run->session;
    uint64_t limit = session->supervisor->limits.session_bytes;
    scoped_buf struct buf dump = {0};
    struct stat info;

    if (run->process->record.reason != REASON_EXIT)
        return error_set(err, ERROR_CONFLICT, "the run did not end by itself");
    if (list_empty(&session->node))
        return error_set(err, ERROR_CONFLICT, "the session has been deleted");
    if (fstat(run->state_fd, &info) < 0)
        return error_errno(err, errno, "read the state");
    if ((uint64_t)info.st_size > limit)
        return error_set(err, ERROR_TOO_LARGE,
                         "the state has %" PRIu64 " bytes, and the limit is %" PRIu64
                         " (--max-session-bytes)",
                         (uint64_t)info.st_size, limit);
    char *text = buf_reserve(&dump, (size_t)info.st_size + 1);
    ssize_t got = text ? pread(run->state_fd, text, (size_t)info.st_size, 0) : -1;
    if (got < 0)
        return error_errno(err, text ? errno : ENOMEM, "read the state");
    text[got] = '\0';
    return shell_state_update(&session->state, &run->own, (struct bytes){text, (size_t)got}, err);
}

void run_end(struct run *run)
{
    if (!run || list_empty(&run->node))
        return;
    struct process_record *record = &run->process->record;
    if (record->state == PROCESS_EXITED && save_state(run, &run->state_error) < 0)
        record->state_error = &run->state_error;
    record->state_saved = record->state == PROCESS_EXITED && !record->state_error;
    if (run->state_fd >= 0 && ftruncate(run->state_fd, 0) < 0)
        log_event("session.state_kept_open", "id=%s", record->id);
    leave_queue(run);
    if (run->opening && record->state_saved) {
        log_event("session.create", "id=%s", record->session);
        journal_add("session.create", {"id", .text = record->session});
    } else if (run->opening) {
        (void)session_close(run->session, true);
    }
}
