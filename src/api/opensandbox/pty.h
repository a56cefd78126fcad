/*
 * The dialect's terminal: a place in which one process after another is started, by whoever
 * connects while none runs. Offsets go on from one to the next.
 */
#pragma once

#include "internal.h"

struct attachment;

struct pty {
    struct list node;
    char id[UUID_SIZE];
    struct arena arena;
    const char *cwd, *command;  /* each may be NULL */
    struct process_watch watch; /* keeps the latest process, if there has been one */
    uint64_t base;              /* the offset of that one's log */
    struct attachment *holder;  /* or NULL; it clears this when it goes */
};

/* NULL if there is none; the call has then been answered. */
struct pty *pty_find(struct call *call);
/* The process, unless there is none or it has ended. */
struct process *pty_running(const struct pty *pty);
int pty_start(struct pty *pty, struct supervisor *supervisor, bool terminal, struct error *err);
/* pty_socket.c: its holder must not look at it again. */
void pty_release_holder(struct pty *pty);
