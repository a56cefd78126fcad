#include "pty.h"

#include <inttypes.h>
#include <string.h>

#include "execd/base/json_writer.h"

#define HANG_UP_GRACE_MS 500
#define MAX_COMMAND_BYTES (64 * KIB)
#define REPLAY_BYTES MIB

struct ptys {
    struct list all;
    uint64_t count, max_count;
};

struct pty_body {
    const char *cwd, *command;
};

struct creation {
    struct follower follower;
    struct pty *pty; /* until it is listed */
    struct trial *trial;
};

static struct ptys *ptys_of(const struct call *call)
{
    return ((const struct opensandbox_settings *)call->mount->settings)->ptys;
}

static void pty_free(struct pty *pty)
{
    if (!pty)
        return;
    pty_release_holder(pty);
    if (pty->watch.process)
        process_unwatch(&pty->watch);
    list_remove(&pty->node);
    arena_done(&pty->arena);
    free(pty);
}

struct ptys *ptys_new(uint64_t max_count)
{
    struct ptys *ptys = calloc(1, sizeof *ptys);

    if (ptys) {
        list_init(&ptys->all);
        ptys->max_count = max_count;
    }
    return ptys;
}

void ptys_clear(struct ptys *ptys)
{
    list_each (node, &ptys->all)
        pty_free(container_of(node, struct pty, node));
    ptys->count = 0;
}

void ptys_free(struct ptys *ptys)
{
    if (ptys)
        ptys_clear(ptys);
    free(ptys);
}

struct pty *pty_find(struct call *call)
{
    struct error err;

    list_each (node, &ptys_of(call)->all) {
        struct pty *pty = container_of(node, struct pty, node);
        if (strcmp(pty->id, call->params[0]) == 0)
            return pty;
    }
    error_record(&err, ERROR_NOT_FOUND, "no pty %.100s", call->params[0]);
    (void)opensandbox_reply_no_context(call, &err);
    return NULL;
}

struct process *pty_running(const struct pty *pty)
{
    struct process *process = pty->watch.process;

    return process && !process_ended(process_record(process)) ? process : NULL;
}

/* A client that comes back for the rest of one process's output starts the next. */
static void pass_on_output(struct pty *pty, struct output_log *to)
{
    struct output_log *from = process_log(pty->watch.process);
    uint64_t end = output_log_end(from);
    struct log_span span;

    for (uint64_t at = max_of(output_log_start(from), end - min_of(end, REPLAY_BYTES)); at < end;
         at += span.len) {
        if (output_log_read(from, at, &span))
            output_log_append(to, span.stream, span.data, span.len);
    }
    pty->base += end - output_log_end(to);
    output_log_trim(to);
}

int pty_start(struct pty *pty, struct supervisor *supervisor, bool terminal, struct error *err)
{
    /* The shell that runs commands, which is bash if there is one. */
    static const char interactive[] = "exec \"$0\" ${BASH_VERSION:+--noprofile --norc}";
    scoped_arena struct arena arena = {0};
    struct process_spec spec = {.command = pty->command ? pty->command : interactive,
                                .cwd = pty->cwd,
                                .pty = {terminal ? TERMINAL_ROWS : 0, TERMINAL_COLS},
                                .stdin_open = true,
                                .kill_grace_ms = HANG_UP_GRACE_MS,
                                .hang_up = true,
                                .keep_account_env = true};
    struct process *process;
    bool joined;

    if (setting_make(&arena, supervisor, (struct strings){0}, NULL, &spec.env, NULL, err) < 0 ||
        supervisor_start(supervisor, &spec, &process, &joined, err) < 0)
        return -1;
    if (pty->watch.process) {
        pass_on_output(pty, process_log(process));
        process_unwatch(&pty->watch);
    }
    process_watch(process, &pty->watch, NULL);
    return 0;
}

static int step_create(struct follower *follower, struct error *err)
{
    struct creation *creation = container_of(follower, struct creation, follower);
    struct ptys *ptys = ptys_of(&follower->call);

    if (creation->trial)
        return 0;
    if (ptys->count >= ptys->max_count)
        return error_set(err, ERROR_BUSY,
                         "too many ptys: the limit is %" PRIu64 " (--max-sessions)",
                         ptys->max_count);
    list_append(&ptys->all, &creation->pty->node);
    ptys->count++;
    opensandbox_reply_id(&follower->call, 201, creation->pty->id);
    creation->pty = NULL;
    return 0;
}

static void on_cwd_made(void *arg, const struct enforced *enforced, const struct error *err)
{
    struct creation *creation = arg;
    (void)enforced;

    setting_cwd_made(&creation->follower, &creation->trial, err);
}

static void done_create(struct follower *follower)
{
    struct creation *creation = container_of(follower, struct creation, follower);

    trial_free(creation->trial);
    pty_free(creation->pty);
}

static int describe(struct pty *pty, const struct supervisor *supervisor,
                    const struct pty_body *body, struct error *err)
{
    scoped_arena struct arena arena = {0};
    struct strings env;

    if (body->command && strlen(body->command) > MAX_COMMAND_BYTES)
        return error_set(err, ERROR_TOO_LARGE, "command is longer than %zu bytes",
                         MAX_COMMAND_BYTES);
    if (uuid_make(pty->id, err) < 0 ||
        setting_make(&arena, supervisor, (struct strings){0}, body->cwd, &env, &pty->cwd, err) < 0)
        return -1;
    pty->command = body->command && *body->command ? body->command : NULL;
    return arena_keep(&pty->arena, &pty->cwd) && arena_keep(&pty->arena, &pty->command)
               ? 0
               : error_no_memory(err);
}

static int handle_create(struct call *call, const void *args, struct error *err)
{
    static const struct follower_kind kind = {sizeof(struct creation), step_create,
                                              .done = done_create};
    struct supervisor *supervisor = call->api->supervisor;
    struct creation *creation = follower_new(call, &kind, err);

    if (!creation)
        return -1;
    if (!(creation->pty = calloc(1, sizeof *creation->pty)))
        return error_no_memory(err);
    list_init(&creation->pty->node);
    if (describe(creation->pty, supervisor, args, err) < 0)
        return -1;
    return setting_make_cwd(&creation->follower, creation->pty->cwd, on_cwd_made, &creation->trial,
                            err);
}

static int handle_get(struct call *call, const void *args, struct error *err)
{
    const struct pty *pty = pty_find(call);
    (void)args;
    (void)err;

    if (!pty)
        return 0;
    const struct process *process = pty->watch.process;
    struct buf *out = call_buffer(call);
    json_open(out, NULL, '{');
    json_string(out, "session_id", pty->id);
    json_bool(out, "running", pty_running(pty) != NULL);
    json_uint(out, "output_offset",
              pty->base + (process ? output_log_end(process_log(process)) : 0));
    json_close(out, '}');
    call_reply_json(call, 200, out);
    return 0;
}

static int handle_delete(struct call *call, const void *args, struct error *err)
{
    struct pty *pty = pty_find(call);
    (void)args;

    if (!pty)
        return 0;
    if (!pty->watch.process)
        call_reply_empty(call, 200);
    else if (control_kill(call, pty->watch.process, err) < 0)
        return -1;
    ptys_of(call)->count--;
    pty_free(pty);
    return 0;
}

static const struct field create_fields[] = {
    FIELD("cwd", STRING, struct pty_body, cwd),
    FIELD("command", STRING, struct pty_body, command),
    {0},
};

const struct route route_pty_create = {"POST", "/pty", handle_create, sizeof(struct pty_body),
                                       .body = create_fields};
const struct route route_pty_get = {"GET", "/pty/{id}", .handle = handle_get};
const struct route route_pty_delete = {"DELETE", "/pty/{id}", .handle = handle_delete};
