/* --init: the container's own command, which the daemon starts, passes signals to and ends with. */
#pragma once

#include <signal.h>

#include "execd/process/supervisor.h"

/* All zeros is none. */
struct init {
    pid_t pid;  /* 0 unless it runs */
    int status; /* afterwards: what the daemon exits with */
    struct event *signals[NSIG];
    void (*on_exit)(void *arg);
    void *arg;
    const char *jupyter_token; /* or NULL: the command is what starts that server */
};

/* `argv` ends in NULL. If it cannot be run, `status` is 126 or 127, as from a shell. */
int init_start(struct init *init, struct event_base *base, struct supervisor *supervisor,
               char **argv, struct error *err);
void init_done(struct init *init);
