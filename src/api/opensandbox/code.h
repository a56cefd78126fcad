/* What the code routes share. */
#pragma once

#include "execd/jupyter/jupyter.h"
#include "internal.h"

/* A request that waits for Jupyter. It is the first member of a route's own state. */
struct code_call {
    struct follower follower;
    struct jupyter_wait wait;
};

/* A follower whose step comes when the wait is over. Its kind's `done` must call code_call_done. */
void *code_call_new(struct call *call, const struct follower_kind *kind, struct error *err);
void code_call_done(struct follower *follower);
/* Whether that language may go to Jupyter here. */
int code_check_language(const struct call *call, const char *language, struct error *err);
