/*
 * A request that is answered over time, usually by following a process. It is the first member of
 * a route's own state. Whatever happens (the process changes, the client makes room, a deadline
 * passes), the route's `step` looks at how things stand and does what it can.
 *
 * The request owns it and frees it when the exchange is over.
 */
#pragma once

#include "execd/api/api.h"
#include "execd/process/supervisor.h"

/* What a step puts into one write, and how much of a log it gets through before it yields. */
#define FOLLOWER_BATCH_BYTES (96 * KIB)
#define FOLLOWER_TURN_BYTES MIB
/* Counted for each piece, so that a log of single bytes yields in time too. */
#define FOLLOWER_PIECE_COST 64

struct follower;

struct follower_kind {
    size_t size;
    /* Runs only while the reply is open. -1 fails the call. */
    int (*step)(struct follower *follower, struct error *err);
    /* Optional: frees what the route added. */
    void (*done)(struct follower *follower);
    /* Optional: takes a streamed body. What it leaves is offered again after the next change. */
    int (*take_body)(struct follower *follower, const char *data, size_t len, size_t *taken,
                     struct error *err);
};

struct follower {
    const struct follower_kind *kind;
    struct call call;
    struct process *process;
    const struct process_record *record;
    bool joined;        /* follower_start found the process running already */
    bool kill_on_leave; /* a client that leaves early takes the tree with it */
    bool body_ended;
    bool busy; /* for api_set_busy. One that has started its process is, until it goes */

    /* Private. */
    struct process_watch watch;
    bool holds;
    struct event *timer;
    uint64_t wake_at_ms;
    uint64_t usage_ticket, usage_deadline_ms;
};

/* The process that a client means by that id. */
int follower_find(const struct call *call, const char *id, struct process **process,
                  struct error *err);
/* Whether a reader can begin there. */
int follower_check_offset(const struct process *process, uint64_t offset, struct error *err);

/* Zeroed state of kind->size bytes, attached to the request; NULL on failure. */
void *follower_new(struct call *call, const struct follower_kind *kind, struct error *err);
/* Then one of these two, and when the route's state is complete, follower_step. */
void follower_watch(struct follower *follower, struct process *process);
/* With `hold`, a process that this starts is held back rather than overrun the follower. */
int follower_start(struct follower *follower, const struct process_spec *spec, bool hold,
                   struct error *err);
void follower_step(struct follower *follower);
/* Leaves its process, if it has one, and may watch another. */
void follower_unwatch(struct follower *follower);

/* Tells a held process how far the follower has read. LOG_NO_PIN lets it go. */
void follower_advance(struct follower *follower, uint64_t offset);
/* Where a reader that came when the log ended at `end_at_first` stops for now. */
uint64_t follower_stop(const struct follower *follower, uint64_t end_at_first);
/* Whether the moment has come. If not, a step follows when it does. */
bool follower_due(struct follower *follower, uint64_t deadline_ms);
/* 1 once the process has started, 0 before, -1 if it could not. */
int follower_started(const struct follower *follower, struct error *err);
/* Whether `usage` is fresh. The first call asks for it; a slow keeper is not waited for long. */
bool follower_measured(struct follower *follower);
/* After process_kill: 1 once the tree is empty, 0 before, -1 if it will not be. */
int follower_killed(const struct follower *follower, struct error *err);
/* The same for trees that die at once: it watches each that `next` gives, until there is none. */
typedef struct process *dying_fn(const struct supervisor *supervisor, uint64_t mark);
int follower_all_killed(struct follower *follower, dying_fn *next, uint64_t mark,
                        struct error *err);
/* Whether to write now: the client has room, and `work` is within a turn. If not, a step follows.
 */
bool follower_may_write(struct follower *follower, size_t work);
