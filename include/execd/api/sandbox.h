/* Handing the sandbox to a new user, for every dialect. */
#pragma once

#include "execd/api/api.h"

/* Replaces what is not NULL, and renews the instance id. All or nothing. */
int sandbox_configure(struct call *call, const char *token, const struct strings *env,
                      struct error *err);
/* Ends and forgets all that the API has started, and then has `reply` answer. */
int sandbox_serve_reset(struct call *call, void (*reply)(struct call *call), struct error *err);
