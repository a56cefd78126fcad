/*
 * What a keeper passes on to its children and a command can change from outside, as with
 * `renice $PPID`. A keeper that has been changed must not start somebody else's command.
 */
#pragma once

#include <stdbool.h>

void heritage_note(void);
bool heritage_changed(void);
