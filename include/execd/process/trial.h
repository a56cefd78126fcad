/*
 * A start that does everything but run a program, by the path that commands take. It shows whether
 * a user and a confinement can be had here, and leaves no record.
 */
#pragma once

#include "execd/process/supervisor.h"

struct trial;

struct trial_request {
    struct cage_request cage;
    bool terminal;
    const char *make_cwd; /* or NULL; an absolute path, which stays */
};

/* `err` is NULL if it worked. Called once, from the loop. It may free the trial. */
typedef void trial_done_fn(void *arg, const struct enforced *enforced, const struct error *err);

int trial_start(struct supervisor *supervisor, const struct trial_request *request,
                trial_done_fn *on_done, void *arg, struct trial **started, struct error *err);
/* Cancels one that is under way. Before the supervisor goes. */
void trial_free(struct trial *trial);
