/*
 * WebSocket frames: any split gives the same events, and so does writing those out and reading
 * them again.
 *
 * Input: two bytes for the splits, one for the side and the limit, then the frames.
 */
#include "execd/http/frames.h"
#include "fuzz.h"

/* Writes each whole message and control frame to `out`, and returns the event that ended it. */
static struct frame_event relay(struct frame_reader reader, struct splitter splitter,
                                struct buf *out)
{
    const uint8_t *mask = reader.masked ? (const uint8_t *)"\x37\xFA\x21\x3D" : NULL;
    scoped_buf struct buf message = {0};

    for (struct bytes piece; splitter_next(&splitter, &piece);) {
        while (piece.len) {
            size_t before = piece.len;
            struct frame_event event = frame_read(&reader, &piece, &message);
            require(piece.len < before && message.len <= reader.max_message_bytes);
            if (event.kind == FRAME_CLOSE || event.kind == FRAME_FAULT) {
                splitter_done(&splitter);
                return event;
            }
            if (event.kind == FRAME_PING || event.kind == FRAME_PONG) {
                require(event.payload.len <= FRAME_MAX_CONTROL_BYTES);
                frame_write(out, event.kind == FRAME_PING ? OPCODE_PING : OPCODE_PONG,
                            event.payload, mask);
            } else if (event.kind == FRAME_DATA && event.last) {
                require(!event.text || is_utf8(bytes_of(&message)));
                frame_write(out, event.text ? OPCODE_TEXT : OPCODE_BINARY, bytes_of(&message),
                            mask);
                message.len = 0;
            }
        }
    }
    return (struct frame_event){0};
}

void fuzz_one(struct bytes input)
{
    struct splitter splitter = splitter_take(&input);
    uint8_t flags = take_byte(&input);
    struct frame_reader reader = {.masked = flags & 1,
                                  .max_message_bytes = flags & 2 ? 200 : 100 * KIB};
    scoped_buf struct buf wire = {0};
    scoped_buf struct buf whole = {0};
    scoped_buf struct buf split = {0};
    scoped_buf struct buf again = {0};

    if (flags & 4)
        take_stretched(&input, &wire);
    splitter.rest = flags & 4 ? bytes_of(&wire) : input;
    struct frame_event first = relay(reader, (struct splitter){.rest = splitter.rest}, &whole);
    struct frame_event second = relay(reader, splitter, &split);
    require(first.kind == second.kind && first.code == second.code);
    require(bytes_equal(bytes_of(&whole), bytes_of(&split)));

    require(relay(reader, (struct splitter){.rest = bytes_of(&whole)}, &again).kind ==
            FRAME_NOTHING);
    require(bytes_equal(bytes_of(&whole), bytes_of(&again)));
}
