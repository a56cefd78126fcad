/* The tools that start a command, read it, feed it and end it. */
#include <inttypes.h>
#include <stdio.h>

#include "clip.h"
#include "execd/api/sessions.h"
#include "execd/base/clock.h"
#include "execd/base/signals.h"
#include "execd/process/cursor.h"
#include "internal.h"

/* Under the 60 s after which many clients give up on a request. */
#define DEFAULT_WAIT_MS 30000
/* How soon to look again at a session that another request is opening. */
#define OPENING_RETRY_MS 5

struct command_args {
    struct process_spec spec;
    const char *id;
    uint64_t wait_ms, offset, end;
    struct bytes text;
    bool close;
};

struct command {
    struct tool_follower base;
    struct command_args args; /* with its strings in `arena`, and without `id` */
    struct arena arena;
    enum {
        COMMAND_UNSTARTED,
        COMMAND_OPENING, /* the process is its session's first run */
        COMMAND_STARTED,
    } stage;
    uint64_t deadline_ms, end_at_first, resets_at_first;
    bool outlasts_exit; /* the exit is old news, and the reader wants what the rest of the tree says
                         */
    struct clip clip;
    size_t written;
};

static struct command *command_of(struct follower *follower)
{
    return container_of(follower, struct command, base.follower);
}

static void note_exit(struct buf *out, const struct process_record *record)
{
    char name[SIGNAL_NAME_SIZE];

    if (record->reason == REASON_EXIT)
        text_note(out, "exit code %d", record->exit_code);
    else
        text_note(out, "exit code %d; reason: %s%s%s", record->exit_code,
                  exit_reason_name(record->reason), record->signal ? ", by " : "",
                  record->signal ? signal_name(record->signal, name) : "");
    if (record->state_error)
        text_note(out, "the session is as it was before: %.200s", record->state_error->message);
}

static void note_state(const struct follower *follower, struct buf *out, uint64_t next)
{
    const struct process_record *record = follower->record;
    const char *state = record->paused ? "paused" : "still running";
    struct session *session;
    struct error ignored;

    if (record->state == PROCESS_EXITED) {
        note_exit(out, record);
        process_mark_delivered(follower->process);
        if (!record->tree_alive)
            return;
        state = "its background processes run on";
    } else if (record->state == PROCESS_QUEUED) {
        state = "queued";
        if (session_find(follower->call.api->supervisor, record->session, &session, &ignored) == 0)
            text_note(out, "the session is busy with %s", session_record(session).running);
    }
    text_note(out, "%s; go on with read_output id=%s offset=%" PRIu64, state, record->id, next);
}

static void collect(struct command *command, uint64_t stop)
{
    struct clip *clip = &command->clip;
    struct log_cursor cursor;
    struct log_piece piece;

    if (clip_end(clip) >= stop)
        return;
    log_cursor_init(&cursor, process_log(command->base.follower.process), clip_end(clip), false);
    while (log_cursor_next(&cursor, stop, false, &piece)) {
        if (piece.gap)
            clip_skip(clip, piece.next - piece.offset);
        else
            clip_add(clip, piece.span.data, piece.span.len);
    }
}

/* The head is copied as it comes: the log may have dropped it by the time the tail is known. */
static void collect_head(struct command *command, uint64_t stop)
{
    struct follower *follower = &command->base.follower;
    struct clip *clip = &command->clip;

    collect(command, min_of(stop, output_log_start(process_log(follower->process))));
    collect(command, min_of(stop, clip->start + CLIP_END_BYTES));
    follower_advance(follower, clip->kept.len < CLIP_END_BYTES ? clip_end(clip) : LOG_NO_PIN);
}

static void reply_output(struct command *command, uint64_t stop)
{
    struct follower *follower = &command->base.follower;
    struct buf *out = call_buffer(&follower->call);
    struct clip *clip = &command->clip;
    char advice[PROCESS_ID_MAX + 40];

    if (stop > clip_end(clip) + CLIP_END_BYTES)
        clip_skip(clip, stop - CLIP_END_BYTES - clip_end(clip));
    collect(command, stop);
    if (follower->record->tree_alive)
        clip_drop_unfinished(clip);
    text_open(out, &command->base.rpc, false);
    if (clip->start > command->args.offset) {
        text_note(out, "the output before offset %" PRIu64 " is no longer kept", clip->start);
        buf_add_string(out, "\\n");
    }
    (void)snprintf(advice, sizeof advice, "get them with read_output id=%s", follower->record->id);
    clip_write(clip, out, advice, true);
    note_state(follower, out, clip_end(clip));
    text_send(&follower->call, out);
}

/* Half a character is none: a reply would leave it out. */
static bool has_news(const struct command *command)
{
    struct output_log *log = process_log(command->base.follower.process);
    uint64_t end = output_log_end(log);

    return end - output_log_position(log, end).partial[STREAM_STDOUT].len > command->args.offset;
}

static int step_output(struct follower *follower, struct error *err)
{
    struct command *command = command_of(follower);
    int started = follower_started(follower, err);

    if (started <= 0 && follower->record->state != PROCESS_QUEUED)
        return started;
    if (command->outlasts_exit)
        command->end_at_first = output_log_end(process_log(follower->process));
    uint64_t stop = min_of(follower_stop(follower, command->end_at_first), command->args.end);
    bool over = command->outlasts_exit ? has_news(command) || !follower->record->tree_alive
                                       : follower->record->state == PROCESS_EXITED;
    collect_head(command, stop);
    if (over || stop == command->args.end || follower_due(follower, command->deadline_ms))
        reply_output(command, stop);
    return 0;
}

static int open_session(struct command *command, struct error *err)
{
    struct follower *follower = &command->base.follower;
    struct session_spec spec = {.id = command->args.spec.session};
    struct process *opening;

    if (session_open(follower->call.api->supervisor, &spec, &opening, err) == 0) {
        command->stage = COMMAND_OPENING;
        follower_watch(follower, opening);
        return 0;
    }
    if (err->code != ERROR_CONFLICT)
        return error_wrap(err, "session");
    /* That opening has a timeout, and if it fails this request makes its own. */
    while (follower_due(follower, clock_now_ms() + OPENING_RETRY_MS))
        continue;
    return 0;
}

static int step_exec(struct follower *follower, struct error *err)
{
    struct command *command = command_of(follower);
    const struct process_spec *spec = &command->args.spec;
    struct session *session;

    if (command->stage == COMMAND_OPENING) {
        int opened = session_opened(follower, err);
        if (opened <= 0)
            return opened;
        follower_unwatch(follower);
        command->stage = COMMAND_UNSTARTED;
    }
    if (command->stage == COMMAND_UNSTARTED) {
        if (follower->call.api->resets != command->resets_at_first)
            return error_set(err, ERROR_CONFLICT, "the sandbox was reset before the command began");
        if (spec->session &&
            session_find(follower->call.api->supervisor, spec->session, &session, err) < 0)
            return open_session(command, err);
        if (follower_start(follower, spec, true, err) < 0)
            return -1;
        command->stage = COMMAND_STARTED;
    }
    return step_output(follower, err);
}

static int step_stdin(struct follower *follower, struct error *err)
{
    struct command *command = command_of(follower);
    struct bytes text = command->args.text;

    for (size_t taken = 1; taken && command->written < text.len; command->written += taken) {
        if (process_write_input(follower->process, text.data + command->written,
                                text.len - command->written, &taken, err) < 0)
            return error_wrap(err, "after %zu bytes", command->written);
    }
    if (command->written < text.len) {
        if (!follower_due(follower, command->deadline_ms))
            return 0;
        return error_set(err, ERROR_TIMEOUT,
                         "the command has taken only %zu of %zu bytes; the rest was not written",
                         command->written, text.len);
    }
    if (command->args.close)
        process_close_input(follower->process);
    struct buf *out = call_buffer(&follower->call);
    text_open(out, &command->base.rpc, false);
    text_note(out, "wrote %zu bytes%s", text.len, command->args.close ? " and closed stdin" : "");
    text_send(&follower->call, out);
    return 0;
}

static int step_kill(struct follower *follower, struct error *err)
{
    process_kill(follower->process, PROCESS_OWN_GRACE);
    int killed = follower_killed(follower, err);
    if (killed <= 0)
        return killed;
    if (follower_started(follower, err) < 0)
        return -1;
    struct buf *out = call_buffer(&follower->call);
    text_open(out, &command_of(follower)->base.rpc, false);
    note_exit(out, follower->record);
    process_mark_delivered(follower->process);
    text_send(&follower->call, out);
    return 0;
}

static void done(struct follower *follower)
{
    arena_done(&command_of(follower)->arena);
    clip_done(&command_of(follower)->clip);
}

/* Copies the arguments, since the request's JSON may be far larger than they are. */
static int keep_args(struct command *command, const struct command_args *given, size_t body_bytes,
                     struct error *err)
{
    struct command_args *args = &command->args;
    struct arena *arena = &command->arena;

    *args = *given;
    args->id = NULL;
    args->text.data = arena_copy(arena, given->text.len ? given->text.data : "", given->text.len);
    if (!args->text.data || !arena_keep(arena, &args->spec.command) ||
        !arena_keep(arena, &args->spec.cwd) || !arena_keep(arena, &args->spec.session))
        return error_no_memory(err);
    return http_charge(command->base.follower.call.request, body_bytes + CLIP_END_BYTES, err);
}

static int serve(struct call *call, const struct command_args *args,
                 const struct follower_kind *kind, struct error *err)
{
    struct process *process = NULL;

    if (args->id && (follower_find(call, args->id, &process, err) < 0 ||
                     follower_check_offset(process, args->offset, err) < 0))
        return -1;
    struct command *command = tool_follower_new(call, kind, err);
    if (!command || keep_args(command, args, call->memory->body_bytes, err) < 0)
        return -1;
    struct follower *follower = &command->base.follower;
    command->deadline_ms = clock_now_ms() + args->wait_ms;
    command->clip.start = args->offset;
    command->resets_at_first = call->api->resets;
    api_set_busy(call->api, &follower->busy, true);
    /* A client that leaves before the reply never learns the id. */
    follower->kill_on_leave = !process;
    if (process) {
        follower_watch(follower, process);
        command->end_at_first = output_log_end(process_log(process));
        command->outlasts_exit = follower->record->state == PROCESS_EXITED;
    }
    follower_step(follower);
    return 0;
}

static int handle_exec(struct call *call, const void *given, struct error *err)
{
    static const struct follower_kind kind = {sizeof(struct command), step_exec, .done = done};
    struct command_args args = *(const struct command_args *)given;

    args.end = FIELD_ABSENT;
    args.spec.stdin_open = args.spec.merge_stderr = args.spec.takes_turn = true;
    args.spec.kill_grace_ms = PROCESS_DEFAULT_GRACE_MS;
    /* Early, so that a bad call makes no session. */
    return process_spec_check(&args.spec, err) < 0 ? -1 : serve(call, &args, &kind, err);
}

static int handle_read(struct call *call, const void *given, struct error *err)
{
    static const struct follower_kind kind = {sizeof(struct command), step_output, .done = done};
    const struct command_args *args = given;

    if (args->end < args->offset)
        return error_invalid(err, "end must not be less than offset");
    return serve(call, args, &kind, err);
}

static int handle_stdin(struct call *call, const void *given, struct error *err)
{
    static const struct follower_kind kind = {sizeof(struct command), step_stdin, .done = done};
    const struct command_args *args = given;

    if (!args->text.data && !args->close)
        return error_invalid(err, "give text, close, or both");
    return serve(call, args, &kind, err);
}

static int handle_kill(struct call *call, const void *args, struct error *err)
{
    static const struct follower_kind kind = {sizeof(struct command), step_kill, .done = done};

    return serve(call, args, &kind, err);
}

#define ID_FIELD FIELD("id", STRING, struct command_args, id, .required = true)
#define ID_HINT "The command's id, from exec.\n"
#define WAIT_FIELD(ms) FIELD("wait_ms", UINT, struct command_args, wait_ms, .fallback = (ms))

static const struct field exec_fields[] = {
    FIELD("command", STRING, struct command_args, spec.command, .required = true),
    FIELD("cwd", STRING, struct command_args, spec.cwd),
    FIELD("session", STRING, struct command_args, spec.session),
    FIELD("timeout_ms", UINT, struct command_args, spec.timeout_ms),
    WAIT_FIELD(DEFAULT_WAIT_MS),
    {0},
};

const struct tool tool_exec = {
    "exec",
    "Run a shell command in the sandbox. Returns stdout and stderr together, then the exit code in "
    "brackets. A command that is still running after wait_ms runs on, and you get its id for "
    "read_output, write_stdin and kill. There is no terminal. Stdin stays open, so add </dev/null "
    "to a command that should not wait for input. Of long output you get the start and the end.",
    handle_exec,
    sizeof(struct command_args),
    exec_fields,
    .hints = "Run by bash, or by sh where there is no bash.\n"
             "The working directory, for this command only.\n"
             "A name of your choice (letters, digits, . _ -), made on first use. Its commands run "
             "one at a time and keep the directory, variables and functions. Start servers "
             "without one, or they block it.\n"
             "Kill the command and all that it started after this long. Default: never.\n"
             "How long to wait for the exit. Use a short wait for a server."};

static const struct field read_fields[] = {
    ID_FIELD,
    FIELD("offset", UINT, struct command_args, offset),
    FIELD("end", UINT, struct command_args, end, .fallback = FIELD_ABSENT),
    WAIT_FIELD(0),
    {0},
};

const struct tool tool_read_output = {
    "read_output",
    "Read the output of a running or finished command. The last line gives the exit code, or the "
    "offset to go on from. Use it to wait for a command, or to get a part that was left out.",
    handle_read,
    sizeof(struct command_args),
    read_fields,
    ID_HINT
    "The byte to start at, as an earlier result gave it. Default: 0.\n"
    "The byte to stop before. Default: the end.\n"
    "How long to wait for the exit or, if only background processes are left, for more output. "
    "Default: not at all.",
    .read_only = true};

static const struct field stdin_fields[] = {
    ID_FIELD,
    FIELD("text", BYTES, struct command_args, text),
    FIELD("close", BOOL, struct command_args, close),
    WAIT_FIELD(DEFAULT_WAIT_MS),
    {0},
};

const struct tool tool_write_stdin = {
    "write_stdin",
    "Send input to a running command. Then call read_output to see its answer.",
    handle_stdin,
    sizeof(struct command_args),
    stdin_fields,
    .hints = ID_HINT "Sent as it is: end a line with a newline.\n"
                     "End the input afterwards, like Ctrl-D.\n"
                     "How long to wait for a command that is not reading."};

static const struct field kill_fields[] = {ID_FIELD, {0}};

const struct tool tool_kill = {
    "kill",
    "End a command and every process that it started: SIGTERM, then SIGKILL after a second. "
    "Returns once all have gone. Its output can still be read.",
    handle_kill,
    sizeof(struct command_args),
    kill_fields,
    .hints = ID_HINT};
