#include "execd/http/frames.h"

#include <string.h>

#define FINAL_BIT 0x80
#define RESERVED_BITS 0x70
#define OPCODE_BITS 0x0F
#define MASKED_BIT 0x80
#define LENGTH_BITS 0x7F
#define LENGTH_IN_2_BYTES 126
#define LENGTH_IN_8_BYTES 127

/* `offset` is that of the first byte in its frame. */
static void copy_masked(char *to, const char *from, size_t len, const uint8_t *mask,
                        uint64_t offset)
{
    uint8_t turned[sizeof(uint64_t)];
    uint64_t key, word;
    size_t at = 0;

    for (size_t i = 0; i < sizeof turned; i++)
        turned[i] = mask ? mask[(offset + i) % FRAME_MASK_BYTES] : 0;
    memcpy(&key, turned, sizeof key);
    for (; len - at >= sizeof word; at += sizeof word) {
        memcpy(&word, from + at, sizeof word);
        word ^= key;
        memcpy(to + at, &word, sizeof word);
    }
    for (; at < len; at++)
        to[at] = (char)(from[at] ^ turned[at % sizeof turned]);
}

void frame_write(struct buf *out, enum opcode opcode, struct bytes payload, const uint8_t *mask)
{
    uint64_t len = payload.len;
    size_t digits = len < LENGTH_IN_2_BYTES ? 0 : len <= UINT16_MAX ? 2 : 8;
    uint64_t first = !digits ? len : digits == 2 ? LENGTH_IN_2_BYTES : LENGTH_IN_8_BYTES;

    buf_add_char(out, (char)(FINAL_BIT | opcode));
    buf_add_char(out, (char)((mask ? MASKED_BIT : 0) | first));
    while (digits--)
        buf_add_char(out, (char)(len >> 8 * digits));
    buf_add(out, mask, mask ? FRAME_MASK_BYTES : 0);
    char *to = buf_reserve(out, payload.len);
    if (to) {
        copy_masked(to, payload.data, payload.len, mask, 0);
        out->len += payload.len;
    }
}

static struct frame_event fault(enum close_code code, const char *why)
{
    return (struct frame_event){FRAME_FAULT, .code = code, .payload = {why, strlen(why)}};
}

static size_t length_digits(const struct frame_reader *reader)
{
    unsigned first = reader->header[1] & LENGTH_BITS;

    return first < LENGTH_IN_2_BYTES ? 0 : first == LENGTH_IN_2_BYTES ? 2 : 8;
}

static bool has_header(const struct frame_reader *reader)
{
    return reader->header_len >= 2 &&
           reader->header_len ==
               2 + length_digits(reader) + (reader->masked ? FRAME_MASK_BYTES : 0);
}

/* What is wrong with the first two bytes, or NULL. */
static const char *check_start(const struct frame_reader *reader)
{
    unsigned opcode = reader->header[0] & OPCODE_BITS;

    if (reader->header[0] & RESERVED_BITS)
        return "a reserved bit is set";
    if (!(reader->header[1] & MASKED_BIT) == reader->masked)
        return reader->masked ? "a client's frames must be masked"
                              : "a server's frames must not be masked";
    if (opcode > OPCODE_PONG || (opcode > OPCODE_BINARY && opcode < OPCODE_CLOSE))
        return "unknown opcode";
    if (opcode >= OPCODE_CLOSE)
        return !(reader->header[0] & FINAL_BIT) || length_digits(reader)
                   ? "a control frame must be whole, and at most 125 bytes"
                   : NULL;
    if (opcode == OPCODE_CONTINUATION)
        return reader->message ? NULL : "a fragment continues no message";
    return reader->message ? "a message begins inside another" : NULL;
}

static struct frame_event begin_frame(struct frame_reader *reader)
{
    unsigned opcode = reader->header[0] & OPCODE_BITS;
    size_t digits = length_digits(reader);

    reader->got = 0;
    reader->length = digits ? 0 : reader->header[1] & LENGTH_BITS;
    for (size_t i = 0; i < digits; i++)
        reader->length = reader->length << 8 | reader->header[2 + i];
    if (opcode >= OPCODE_CLOSE)
        return (struct frame_event){0};
    if (opcode != OPCODE_CONTINUATION) {
        reader->message = opcode;
        reader->message_bytes = 0;
    }
    if (reader->length > reader->max_message_bytes - reader->message_bytes)
        return fault(CLOSE_TOO_LARGE, "the message is larger than the limit");
    reader->message_bytes += reader->length;
    return (struct frame_event){0};
}

static struct frame_event read_header(struct frame_reader *reader, struct bytes *input)
{
    while (input->len && !has_header(reader)) {
        reader->header[reader->header_len++] = (uint8_t)*input->data++;
        input->len--;
        const char *wrong = reader->header_len == 2 ? check_start(reader) : NULL;
        if (wrong)
            return fault(CLOSE_PROTOCOL_ERROR, wrong);
    }
    return has_header(reader) ? begin_frame(reader) : (struct frame_event){0};
}

static bool may_be_sent(unsigned code)
{
    return (code >= 1000 && code <= 1003) || (code >= 1007 && code <= 1014) ||
           (code >= 3000 && code <= 4999);
}

static struct frame_event end_control(const struct frame_reader *reader, unsigned opcode)
{
    const uint8_t *bytes = (const uint8_t *)reader->control;
    size_t len = (size_t)reader->length;
    struct utf8_partial partial = {0};

    if (opcode != OPCODE_CLOSE)
        return (struct frame_event){opcode == OPCODE_PING ? FRAME_PING : FRAME_PONG,
                                    .payload = {reader->control, len}};
    if (!len)
        return (struct frame_event){FRAME_CLOSE, .code = CLOSE_NO_CODE};
    unsigned code = len < 2 ? 0 : (unsigned)bytes[0] << 8 | bytes[1];
    if (!may_be_sent(code))
        return fault(CLOSE_PROTOCOL_ERROR, "invalid close code");
    if (!utf8_check(&partial, reader->control + 2, len - 2) || partial.len)
        return fault(CLOSE_NOT_UTF8, "the reason for closing is not UTF-8");
    return (struct frame_event){FRAME_CLOSE, .code = code};
}

static struct frame_event read_payload(struct frame_reader *reader, struct bytes *input,
                                       struct buf *data)
{
    unsigned opcode = reader->header[0] & OPCODE_BITS;
    const uint8_t *mask = reader->masked ? reader->header + 2 + length_digits(reader) : NULL;
    size_t len = (size_t)min_of(input->len, reader->length - reader->got);
    char *to = opcode >= OPCODE_CLOSE ? reader->control + reader->got : buf_reserve(data, len);

    if (!to)
        return fault(CLOSE_TRY_AGAIN, "out of memory");
    copy_masked(to, input->data, len, mask, reader->got);
    input->data += len;
    input->len -= len;
    bool whole = (reader->got += len) == reader->length;
    if (whole)
        reader->header_len = 0;
    if (opcode >= OPCODE_CLOSE)
        return whole ? end_control(reader, opcode) : (struct frame_event){0};

    struct frame_event event = {FRAME_DATA, .text = reader->message == OPCODE_TEXT,
                                .last = whole && (reader->header[0] & FINAL_BIT)};
    if (event.text &&
        (!utf8_check(&reader->partial, to, len) || (event.last && reader->partial.len)))
        return fault(CLOSE_NOT_UTF8, "a text message is not UTF-8");
    data->len += len;
    if (event.last)
        reader->message = OPCODE_CONTINUATION;
    return event;
}

struct frame_event frame_read(struct frame_reader *reader, struct bytes *input, struct buf *data)
{
    struct frame_event event = {0};

    if (!has_header(reader))
        event = read_header(reader, input);
    return event.kind || !has_header(reader) ? event : read_payload(reader, input, data);
}
