/*
 * One command and all that it starts. The supervisor owns it; a watcher keeps it in memory.
 *
 * It has three endings, in any order: the leader exits, the output closes, the tree is empty. The
 * state becomes PROCESS_EXITED when the leader has exited and what was then in its pipes is logged.
 * After a kill, that also waits for the tree to be empty.
 *
 * No function here calls a watcher: changes are announced from the loop.
 */
#pragma once

#include "execd/base/list.h"
#include "execd/process/log.h"
#include "execd/process/record.h"

struct process;

struct process_watch {
    struct list node;
    struct process *process;
    uint64_t held_at; /* private */
    /* Something has changed: state, output, room for input, an answer. May not unwatch others. */
    void (*on_change)(struct process_watch *watch);
};

const struct process_record *process_record(const struct process *process);
struct output_log *process_log(const struct process *process);
uint64_t process_duration_ms(const struct process *process);

/* With no `on_change` it only keeps the process in memory. */
void process_watch(struct process *process, struct process_watch *watch,
                   void (*on_change)(struct process_watch *watch));
/* May free the process. */
void process_unwatch(struct process_watch *watch);
bool process_watched_by_others(const struct process_watch *watch);
/* A client has had the exit, so an unnamed record is among the first to go. */
void process_mark_delivered(struct process *process);

/*
 * For a reader that must lose nothing: it has read up to `offset`, and the command is held
 * back when it gets too far ahead. LOG_NO_PIN lets go.
 */
void process_hold(struct process_watch *watch, uint64_t offset);

/* Writes what fits, perhaps nothing; a change follows when there is room. */
int process_write_input(struct process *process, const char *data, size_t len, size_t *taken,
                        struct error *err);
/* The input ends after what has been taken. On a terminal that is a key, and more may follow. */
void process_close_input(struct process *process);
int process_resize(struct process *process, struct terminal_size size, struct error *err);

/* SIGTERM to the tree, and SIGKILL after `grace_ms` or the spec's grace, whichever is shorter. */
#define PROCESS_OWN_GRACE UINT64_MAX
void process_kill(struct process *process, uint64_t grace_ms);
/* Whether a kill has given up: the tree holds something that SIGKILL does not end. */
bool process_unkillable(const struct process *process);

/* Questions for the keeper. Each gives a ticket to wait on with process_answered. */
/* To the leader's group, or a terminal's foreground group. */
int process_signal(struct process *process, int signal, uint64_t *ticket, struct error *err);
/* Stops or continues the whole tree. While it is paused, its timeouts stand still. */
int process_pause(struct process *process, bool paused, uint64_t *ticket, struct error *err);
/* Brings `usage` up to date. */
int process_measure(struct process *process, uint64_t *ticket, struct error *err);
/* 0 for not yet, 1 for done, -1 for a failure. Ask on each change: only the latest is kept. */
int process_answered(const struct process *process, uint64_t ticket, struct error *err);
