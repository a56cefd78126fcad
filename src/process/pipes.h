/* The daemon's ends of a command's stdin, stdout and stderr, or of its terminal. */
#pragma once

#include "execd/base/buf.h"
#include "execd/process/log.h"
#include "wire.h"

struct event_base;

struct pipes {
    struct output_log *log; /* borrowed */
    void (*on_change)(struct pipes *pipes);
    uint64_t *output_ms; /* its owner's to set: where the time of the last output goes */
    int fds[PIPE_COUNT];
    struct event *events[PIPE_COUNT];
    bool enlarged[STREAM_COUNT];
    bool terminal;
    bool stuck; /* by a shortage of ours: the owner is told, and must end the process */

    uint64_t reader_offset; /* or LOG_NO_PIN */
    bool held;
    uint64_t quiet_since_ms;

    struct buf input; /* given up front and not yet written */
    size_t input_sent;
    bool input_open; /* more may be given */
    bool owes_end;   /* to a terminal, after `input` */
    char last_typed;
};

int pipes_init(struct pipes *pipes, struct output_log *log, const struct process_spec *spec,
               void (*on_change)(struct pipes *pipes), struct error *err);
/* Takes the descriptors. */
int pipes_open(struct pipes *pipes, struct event_base *base, int fds[PIPE_COUNT],
               struct error *err);
/* Logs what is in the pipes now, held or not, and nothing that is written meanwhile. */
void pipes_drain(struct pipes *pipes);
void pipes_close(struct pipes *pipes);

/* The master, or -1. */
int pipes_terminal(const struct pipes *pipes);
void pipes_hold(struct pipes *pipes, uint64_t reader_offset);
int pipes_write(struct pipes *pipes, const char *data, size_t len, size_t *taken,
                struct error *err);
void pipes_close_input(struct pipes *pipes);
