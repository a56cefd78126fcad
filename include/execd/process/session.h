/*
 * A session is a shell's state, not a shell. Each run is an ordinary process, named by the
 * `session` of its spec, that starts from the saved state and hands the new one back as it exits.
 *
 * The supervisor owns sessions. Borrow one only until the next turn of the loop.
 */
#pragma once

#include "execd/process/supervisor.h"

enum shell {
    SHELL_ANY,
    SHELL_BASH,
    SHELL_SH,
};

extern const char *const shell_names[];

struct session;

struct session_spec {
    const char *id; /* NULL: the supervisor makes one */
    const char *cwd;
    struct strings env;
    const char *user;
    struct confinement_request confinement;

    bool exports_only; /* only they and the directory carry over */
    bool make_cwd;
};

struct session_record {
    const char *id, *cwd;
    enum shell shell;
    bool exports_only;
    int64_t created_unix_ms;
    uint64_t state_bytes;
    const char *running; /* the id of the run whose turn it is, or NULL */
    uint64_t queued;     /* behind that one */
};

/*
 * Gives a first run, which no list shows: it proves the spec and makes the first state. Watch it
 * before returning to the loop. The session exists once its record says `state_saved`.
 */
int session_open(struct supervisor *supervisor, const struct session_spec *spec,
                 struct process **opening, struct error *err);
int session_find(const struct supervisor *supervisor, const char *id, struct session **session,
                 struct error *err);
/* Oldest first; begin with `*position` at 0. Sessions may come and go between calls. */
struct session *session_next(const struct supervisor *supervisor, uint64_t *position);
struct session_record session_record(const struct session *session);
/* Its exported variables, as NAME=value. */
int session_env(const struct session *session, struct arena *arena, struct strings *env,
                struct error *err);

/*
 * Frees its id, and kills the runs in its queue; with `kill_all`, every tree that it has started.
 * Returns a mark for session_next_dying.
 */
uint64_t session_close(struct session *session, bool kill_all);
/* One of the processes that this kill has yet to end, or NULL. */
struct process *session_next_dying(const struct supervisor *supervisor, uint64_t mark);
