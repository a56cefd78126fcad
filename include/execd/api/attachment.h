/*
 * A process behind a WebSocket: its output from some offset, and its input. It is the first member
 * of a route's own state, and the route's kind says what the messages look like.
 *
 * Whoever typed last holds the process back rather than lose output, for as long as they keep
 * taking it. Everyone else gets a gap.
 */
#pragma once

#include "execd/api/follower.h"
#include "execd/http/websocket.h"
#include "execd/process/cursor.h"

/* A typist who takes nothing for this long lets the process go on, if others wait for it. */
#define ATTACHMENT_PATIENCE_MS 2000

struct attachment;

struct attachment_kind {
    struct follower_kind follower; /* made with ATTACHMENT_FOLLOWER */
    const char *protocol;

    /* From the client. The piece lasts until what it has typed has been taken. */
    void (*take)(struct attachment *attachment, const struct websocket_piece *piece);
    void (*on_input_refused)(struct attachment *attachment, const struct error *err);

    /* Once the output before `greet_at` has been sent. False to be asked again after a change. */
    bool (*greet)(struct attachment *attachment);
    /* Optional: what comes before the bytes. Returns whether the message is for one stream only. */
    bool (*begin_output)(struct attachment *attachment, const struct log_piece *first,
                         struct buf *out);
    void (*on_gap)(struct attachment *attachment, const struct log_piece *gap); /* optional */
    /* After all output of a process that has exited or failed. It closes the socket. */
    void (*part)(struct attachment *attachment);
    void (*done)(struct attachment *attachment); /* optional */
};

#define ATTACHMENT_FOLLOWER(type)                                                                  \
    {                                                                                              \
        sizeof(type), attachment_step, attachment_done, attachment_take_body                       \
    }

struct attachment {
    struct follower follower;
    struct websocket socket;
    uint64_t greet_at;
    bool greeted;

    /* Private. */
    struct log_cursor cursor;
    uint64_t end_at_first;
    struct bytes input; /* not yet taken by the process */
    bool has_piece, answer_waits;
    bool has_typed, holds;
    uint64_t typed_up_to, stuck_at, stuck_since_ms;
};

/* For a request that websocket_check_request has passed. Zeroed state, or NULL. */
void *attachment_new(struct call *call, const struct attachment_kind *kind, struct error *err);
/* When the route's state is complete: upgrades, and sends from `offset`, which the log has reached.
 */
int attachment_begin(struct attachment *attachment, struct process *process, uint64_t offset,
                     struct error *err);
/* Makes it the typist, as typing does. */
void attachment_take_seat(struct attachment *attachment);

/* In `take`, once: the bytes must lie in the piece. */
void attachment_type(struct attachment *attachment, const char *data, size_t len);
/* In `take`: fills the zeroed `target` from a text message. It points into `memory`. */
int attachment_decode(const struct attachment *attachment, const struct websocket_piece *piece,
                      const struct field *fields, void *target, struct call_memory *memory,
                      struct error *err);
/* Opens a JSON message in the call's buffer, and closes and sends it. */
struct buf *attachment_open_message(struct attachment *attachment, const char *type);
void attachment_send_message(struct attachment *attachment, struct buf *message);

int attachment_step(struct follower *follower, struct error *err);
void attachment_done(struct follower *follower);
int attachment_take_body(struct follower *follower, const char *data, size_t len, size_t *taken,
                         struct error *err);
