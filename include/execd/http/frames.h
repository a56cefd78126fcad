/* WebSocket frames (RFC 6455), with no extensions. They are read in pieces of any size. */
#pragma once

#include "execd/base/buf.h"
#include "execd/base/utf8.h"
#include "execd/base/util.h"

#define FRAME_MAX_CONTROL_BYTES 125
#define FRAME_MASK_BYTES 4

enum opcode {
    OPCODE_CONTINUATION = 0,
    OPCODE_TEXT = 1,
    OPCODE_BINARY = 2,
    OPCODE_CLOSE = 8,
    OPCODE_PING = 9,
    OPCODE_PONG = 10,
};

enum close_code {
    CLOSE_NORMAL = 1000,
    CLOSE_GOING_AWAY = 1001,
    CLOSE_PROTOCOL_ERROR = 1002,
    CLOSE_NO_CODE = 1005, /* stands for a close frame that has none */
    CLOSE_NOT_UTF8 = 1007,
    CLOSE_POLICY = 1008,
    CLOSE_TOO_LARGE = 1009,
    CLOSE_INTERNAL_ERROR = 1011,
    CLOSE_TRY_AGAIN = 1013,
};

struct frame_event {
    enum frame_event_kind {
        FRAME_NOTHING,
        FRAME_DATA, /* more of a message, perhaps nothing, is in the caller's buffer */
        FRAME_PING,
        FRAME_PONG,
        FRAME_CLOSE,
        FRAME_FAULT, /* the peer has broken the protocol; the reader is of no more use */
    } kind;
    bool text, last;      /* of data */
    unsigned code;        /* of a close or a fault */
    struct bytes payload; /* of a ping; or what the fault is, ending in NUL */
};

/* Starts zeroed but for the first two. */
struct frame_reader {
    bool masked; /* as a client's frames are, and a server's are not */
    uint64_t max_message_bytes;

    /* Private. */
    uint8_t header[2 + sizeof(uint64_t) + FRAME_MASK_BYTES];
    size_t header_len;
    uint64_t length, got;
    enum opcode message; /* OPCODE_CONTINUATION between messages */
    uint64_t message_bytes;
    struct utf8_partial partial;
    char control[FRAME_MAX_CONTROL_BYTES];
};

/* Takes from the front of `*input`, which must not be empty, up to the next event. */
struct frame_event frame_read(struct frame_reader *reader, struct bytes *input, struct buf *data);
/* Adds a whole message or control frame. `mask` is NULL for a server. */
void frame_write(struct buf *out, enum opcode opcode, struct bytes payload, const uint8_t *mask);
