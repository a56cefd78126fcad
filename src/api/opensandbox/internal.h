/* What the dialect's routes share. */
#pragma once

#include "execd/api/follower.h"
#include "execd/api/opensandbox/opensandbox.h"
#include "execd/process/trial.h"

#define OUTCOME_TEXT_SIZE 80
#define UUID_SIZE 37

/* opensandbox.c */
/* An error whose status and code are particular to a route. */
void opensandbox_reply_error(struct call *call, int status, const char *code, const char *message);
/* The 404 for a session or a terminal. Returns 0. */
int opensandbox_reply_no_context(struct call *call, const struct error *err);
void opensandbox_reply_id(struct call *call, int status, const char *session_id);
int uuid_make(char text[UUID_SIZE], struct error *err);

/* setting.c */
/* Lays `given_env` over the env file, and expands `given_cwd` if there is one. */
int setting_make(struct arena *arena, const struct supervisor *supervisor, struct strings given_env,
                 const char *given_cwd, struct strings *env, const char **cwd, struct error *err);
/* `env` is a whole environment. */
int setting_expand_cwd(struct arena *arena, const struct supervisor *supervisor, struct strings env,
                       const char *given, const char **cwd, struct error *err);

/* Makes `cwd`, if there is one, with the rights that a process will have. The follower's step comes
 * next. */
int setting_make_cwd(struct follower *follower, const char *cwd, trial_done_fn *on_made,
                     struct trial **trial, struct error *err);
/* For `on_made`, whose argument is the follower. */
void setting_cwd_made(struct follower *follower, struct trial **trial, const struct error *err);

/* pty.c */
void ptys_clear(struct ptys *ptys);

/* code_contexts.c */
int code_interrupt(struct call *call, const char *id, struct error *err);

/* control.c: answers once the tree has gone. */
int control_kill(struct call *call, struct process *process, struct error *err);

/* command.c */
/* Adds the dialect's ways to the spec, starts it, and answers with its events. */
int command_serve(struct call *call, struct process_spec *spec, bool background, struct error *err);
/* The spec's tag on a command whose output went to its stream. */
extern const char foreground_tag[];
/* An ended command's exit code as the dialect has it: -1 unless it ran to its own exit. */
int command_exit_code(const struct process_record *record);
/* Why it failed, such as "exit status 3" or "signal: killed". */
const char *command_failure(const struct process_record *record, char text[OUTCOME_TEXT_SIZE]);

extern const struct route route_command, route_interrupt, route_command_status, route_command_logs;
extern const struct route route_session_create, route_session_run, route_session_delete;
extern const struct route route_pty_create, route_pty_get, route_pty_delete, route_pty_socket;
extern const struct route route_metrics, route_metrics_watch;
extern const struct route route_isolated_capabilities, route_isolated;
extern const struct route route_code, route_code_interrupt, route_context_create,
    route_context_list, route_context_delete_all, route_context_get, route_context_delete;
extern const struct route route_ready, route_init;
