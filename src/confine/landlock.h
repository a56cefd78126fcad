/* Rulesets that let a command write only beneath some paths. Reading is left alone. */
#pragma once

#include <stdbool.h>

#include "execd/base/error.h"
#include "execd/base/util.h"

/* Before version 3 it cannot see a file being emptied by its name. False without Landlock, too. */
bool landlock_sees_truncate(void);
/* Returns the ruleset's descriptor. A path that cannot be opened is ERROR_SPAWN_FAILED. */
int landlock_ruleset(struct strings paths, struct error *err);
/* Async-signal-safe; needs no_new_privs. Returns -1 with errno set. Rulesets add up. */
int landlock_enter(int ruleset);
