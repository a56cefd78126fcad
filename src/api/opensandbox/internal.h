/* What the dialect's routes share. */
#pragma once

#include "execd/api/follower.h"
#include "execd/api/opensandbox/opensandbox.h"

#define OUTCOME_TEXT_SIZE 80

/* opensandbox.c: an error whose status and code are particular to a route. */
void opensandbox_reply_error(struct call *call, int status, const char *code, const char *message);

/* command.c */
/* The spec's tag on a command whose output went to its stream. */
extern const char foreground_tag[];
/* An ended command's exit code as the dialect has it: -1 unless it ran to its own exit. */
int command_exit_code(const struct process_record *record);
/* Why it failed, such as "exit status 3" or "signal: killed". */
const char *command_failure(const struct process_record *record, char text[OUTCOME_TEXT_SIZE]);

extern const struct route route_command, route_interrupt, route_command_status, route_command_logs;
