/*
 * What a keeper passes on to its children and a command can change from outside, as with
 * `renice $PPID`. A keeper that has been changed must not start somebody else's command.
 */
#pragma once

#include <stdbool.h>

/* While the keeper is still dumpable. */
void heritage_note(void);
/* Around a fork: a child cannot raise its own score while it shares a keeper's closed memory. */
void heritage_raise_oom_score(bool raised);
bool heritage_changed(void);
