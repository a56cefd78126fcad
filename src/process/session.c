/* The supervisor's sessions, from their first run to their end. */
#include <inttypes.h>
#include <string.h>

#include "execd/base/clock.h"
#include "execd/base/env.h"
#include "execd/base/journal.h"
#include "execd/base/log.h"
#include "session_internal.h"

/* BASH_ENV can name a script that never ends. */
#define OPENING_TIMEOUT_MS 30000
#define EXPORTED_FUNCTION "BASH_FUNC_"

void session_unref(struct session *session)
{
    if (--session->references)
        return;
    shell_state_done(&session->state);
    arena_done(&session->arena);
    free(session);
}

/* Also one that is still being opened. */
static struct session *find(const struct supervisor *supervisor, const char *id)
{
    list_each (node, &supervisor->sessions) {
        struct session *session = container_of(node, struct session, node);
        if (strcmp(session->spec.id, id) == 0)
            return session;
    }
    return NULL;
}

int session_find(const struct supervisor *supervisor, const char *id, struct session **session,
                 struct error *err)
{
    struct session *found = find(supervisor, id);

    if (!found || !found->state.shell)
        return error_set(err, ERROR_NOT_FOUND, "no session %.100s", id);
    *session = found;
    return 0;
}

struct session *session_next(const struct supervisor *supervisor, uint64_t *position)
{
    list_each (node, &supervisor->sessions) {
        struct session *session = container_of(node, struct session, node);
        if (session->serial > *position && session->state.shell) {
            *position = session->serial;
            return session;
        }
    }
    return NULL;
}

struct session_record session_record(const struct session *session)
{
    struct session_record record = {.id = session->spec.id,
                                    .cwd = session->state.cwd,
                                    .shell = session->state.shell,
                                    .exports_only = session->spec.exports_only,
                                    .created_unix_ms = session->created_unix_ms,
                                    .state_bytes = shell_state_bytes(&session->state)};

    list_each (node, &session->queue) {
        if (record.running)
            record.queued++;
        else
            record.running = container_of(node, struct run, node)->process->record.id;
    }
    return record;
}

int session_env(const struct session *session, struct arena *arena, struct strings *env,
                struct error *err)
{
    return shell_state_env(&session->state, arena, env, err);
}

static int keep_foreign_env(struct session *session, struct strings env, struct error *err)
{
    scoped_arena struct arena scratch = {0};
    const struct strings layers[] = {session->supervisor->env, env};
    struct strings all;
    size_t count = 0;

    if (env_merge(&scratch, layers, COUNT_OF(layers), &all, err) < 0)
        return -1;
    for (size_t i = 0; i < all.count; i++) {
        const char *entry = all.items[i];
        if (entry[env_name_length(entry)] != '=' &&
            strncmp(entry, EXPORTED_FUNCTION, strlen(EXPORTED_FUNCTION)) != 0)
            all.items[count++] = entry;
    }
    session->foreign_env = (struct strings){all.items, count};
    return arena_keep_strings(&session->arena, &session->foreign_env) ? 0 : error_no_memory(err);
}

static int keep_spec(struct session *session, const struct session_spec *spec, struct error *err)
{
    struct session_spec *kept = &session->spec;
    struct confinement_request *confinement = &kept->confinement;
    struct arena *arena = &session->arena;
    char id[PROCESS_ID_MAX + 1];

    if (!spec->id && supervisor_make_id(id, err) < 0)
        return -1;
    *kept =
        (struct session_spec){spec->id ? spec->id : id, .user = spec->user,
                              .confinement = spec->confinement, .exports_only = spec->exports_only};
    if (!arena_keep(arena, &kept->id) || !arena_keep(arena, &kept->user) ||
        !arena_keep(arena, &confinement->seccomp.profile) ||
        !arena_keep_strings(arena, &confinement->seccomp.deny) ||
        !arena_keep_strings(arena, &confinement->capabilities) ||
        !arena_keep(arena, &confinement->network) ||
        !arena_keep_strings(arena, &confinement->write_paths))
        return error_no_memory(err);
    return keep_foreign_env(session, spec->env, err);
}

static int admit(const struct supervisor *supervisor, const struct session_spec *spec,
                 struct error *err)
{
    const struct supervisor_limits *limits = &supervisor->limits;

    if (spec->id && find(supervisor, spec->id))
        return error_set(err, ERROR_CONFLICT, "session %s exists", spec->id);
    if (supervisor->session_count >= limits->max_sessions)
        return error_set(err, ERROR_BUSY,
                         "too many sessions: the limit is %" PRIu64 " (--max-sessions)",
                         limits->max_sessions);
    if (strings_bytes(spec->env) + strings_bytes(spec->confinement.capabilities) >
        limits->session_bytes)
        return error_set(err, ERROR_TOO_LARGE,
                         "the session is larger than %" PRIu64 " bytes (--max-session-bytes)",
                         limits->session_bytes);
    return 0;
}

int session_open(struct supervisor *supervisor, const struct session_spec *spec,
                 struct process **opening, struct error *err)
{
    struct process_spec first = {.id = spec->id,
                                 .command = ":",
                                 .cwd = spec->cwd,
                                 .env = spec->env,
                                 .user = spec->user,
                                 .timeout_ms = OPENING_TIMEOUT_MS,
                                 .takes_turn = true,
                                 .keeps_cwd = true,
                                 .make_cwd = spec->make_cwd};

    if (process_spec_check(&first, err) < 0 || admit(supervisor, spec, err) < 0)
        return -1;
    struct session *session = malloc(sizeof *session);
    if (!session)
        return error_no_memory(err);
    *session = (struct session){.supervisor = supervisor,
                                .references = 1,
                                .serial = ++supervisor->last_serial,
                                .created_unix_ms = clock_unix_ms()};
    list_init(&session->node);
    list_init(&session->queue);
    first.id = NULL;
    if (keep_spec(session, spec, err) < 0 ||
        supervisor_add(supervisor, &first, session, opening, err) < 0) {
        session_unref(session);
        return -1;
    }
    list_append(&supervisor->sessions, &session->node);
    supervisor->session_count++;
    return 0;
}

uint64_t session_close(struct session *session, bool kill_all)
{
    struct supervisor *supervisor = session->supervisor;
    uint64_t mark = session->serial;

    if (list_empty(&session->node))
        return mark;
    if (session->state.shell && !supervisor->stopping) {
        log_event("session.delete", "id=%s", session->spec.id);
        journal_add("session.delete", {"id", .text = session->spec.id});
    }
    list_remove(&session->node);
    supervisor->session_count--;
    list_each (node, &supervisor->live) {
        struct process *process = container_of(node, struct process, in_stage);
        const struct run *run = process->run;
        if (run && run->session == session && (kill_all || !list_empty(&run->node))) {
            process->dying_with = mark;
            process_kill(process, PROCESS_OWN_GRACE);
        }
    }
    /* Its runs may keep it for long. */
    shell_state_done(&session->state);
    session_unref(session);
    return mark;
}

struct process *session_next_dying(const struct supervisor *supervisor, uint64_t mark)
{
    list_each (node, &supervisor->live) {
        struct process *process = container_of(node, struct process, in_stage);
        if (process->dying_with == mark && process->record.tree_alive)
            return process;
    }
    return NULL;
}

void sessions_close_all(struct supervisor *supervisor)
{
    list_each (node, &supervisor->sessions)
        (void)session_close(container_of(node, struct session, node), false);
}
