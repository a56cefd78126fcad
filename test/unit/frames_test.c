/* WebSocket frames: any split of a valid stream gives the same messages, and no junk does harm. */
#include <string.h>

#include "execd/http/frames.h"
#include "unit.h"

#define LIMIT (200 * KIB)

static const char *const characters[] = {"a", "\xC3\xA9", "\xE5\x90\x8D", "\xF0\x9F\x98\x80"};

static void add_frame(uint64_t *seed, bool masked, enum opcode opcode, bool final,
                      struct bytes payload, struct buf *wire)
{
    uint8_t mask[FRAME_MASK_BYTES];
    size_t start = wire->len;

    for (size_t i = 0; i < sizeof mask; i++)
        mask[i] = (uint8_t)random_below(seed, 256);
    frame_write(wire, opcode, payload, masked ? mask : NULL);
    if (!final)
        wire->data[start] &= 0x7F;
}

/* In fragments that may split characters, with pings between them. */
static void add_message(uint64_t *seed, bool masked, struct buf *wire, struct buf *messages,
                        struct buf *pings)
{
    static const size_t sizes[] = {0, 1, 125, 126, 300, 65535, 65536};
    scoped_buf struct buf body = {0};
    bool text = random_below(seed, 2);

    for (size_t size = sizes[random_below(seed, random_below(seed, 9) ? 5 : 7)]; body.len < size;) {
        if (text)
            buf_add_string(&body, characters[random_below(seed, COUNT_OF(characters))]);
        else
            buf_add_char(&body, (char)random_below(seed, 256));
    }
    struct bytes rest = {buf_string(&body), body.len};
    enum opcode opcode = text ? OPCODE_TEXT : OPCODE_BINARY;
    for (bool final = false; !final; opcode = OPCODE_CONTINUATION) {
        final = !random_below(seed, 3);
        size_t len = final ? rest.len : random_below(seed, rest.len + 1);
        add_frame(seed, masked, opcode, final, (struct bytes){rest.data, len}, wire);
        rest = (struct bytes){rest.data + len, rest.len - len};
        if (random_below(seed, 3))
            continue;
        struct bytes ping = {body.data, min_of(body.len, FRAME_MAX_CONTROL_BYTES)};
        add_frame(seed, masked, OPCODE_PING, true, ping, wire);
        buf_add(pings, ping.data, ping.len);
        buf_add_char(pings, ';');
    }
    buf_add(messages, body.data, body.len);
    buf_add_string(messages, text ? "<text>" : "<binary>");
}

/* Returns the close or the fault. Each piece is a copy of just its size, for ASan's sake. */
static struct frame_event read_in_pieces(uint64_t *seed, bool masked, const struct buf *wire,
                                         struct buf *messages, struct buf *pings)
{
    struct frame_reader reader = {.masked = masked, .max_message_bytes = LIMIT};
    size_t longest = (size_t)1 << random_below(seed, 16);

    for (size_t at = 0, len; at < wire->len; at += len) {
        len = 1 + random_below(seed, min_of(longest, wire->len - at));
        scoped_buf struct buf copy = {malloc(len), .cap = len};
        buf_add(&copy, wire->data + at, len);
        for (struct bytes input = {copy.data, len}; input.len;) {
            struct frame_event event = frame_read(&reader, &input, messages);
            if (event.kind == FRAME_CLOSE || event.kind == FRAME_FAULT)
                return event;
            if (event.kind == FRAME_DATA && event.last)
                buf_add_string(messages, event.text ? "<text>" : "<binary>");
            if (event.kind == FRAME_PING) {
                buf_add(pings, event.payload.data, event.payload.len);
                buf_add_char(pings, ';');
            }
        }
    }
    return (struct frame_event){0};
}

static void assert_same(struct buf *a, struct buf *b)
{
    assert_int_equal(a->len, b->len);
    assert_memory_equal(buf_string(a), buf_string(b), a->len);
}

TEST(any_split_gives_the_same_messages)
{
    uint64_t seed = 1;

    for (int round = 0; round < 1500; round++) {
        struct buf wire = {0}, sent[2] = {0}, seen[2] = {0};
        bool masked = round % 2;
        for (size_t count = random_below(&seed, 5); count--;)
            add_message(&seed, masked, &wire, &sent[0], &sent[1]);
        add_frame(&seed, masked, OPCODE_CLOSE, true, (struct bytes){"\x0F\xA1 bye", 6}, &wire);
        struct frame_event last = read_in_pieces(&seed, masked, &wire, &seen[0], &seen[1]);
        assert_int_equal(last.kind, FRAME_CLOSE);
        assert_int_equal(last.code, 4001);
        for (size_t i = 0; i < COUNT_OF(sent); i++) {
            assert_same(&sent[i], &seen[i]);
            buf_done(&sent[i]);
            buf_done(&seen[i]);
        }
        buf_done(&wire);
    }
}

TEST(a_damaged_stream_ends_alike_however_it_is_split)
{
    uint64_t seed = 2;
    int faults = 0;

    for (int round = 0; round < 3000; round++) {
        scoped_buf struct buf wire = {0};
        scoped_buf struct buf unused = {0};
        bool masked = round % 2;
        add_message(&seed, masked, &wire, &unused, &unused);
        add_message(&seed, masked, &wire, &unused, &unused);
        wire.data[random_below(&seed, min_of(wire.len, 40))] = (char)random_below(&seed, 256);
        struct frame_event first = read_in_pieces(&seed, masked, &wire, &unused, &unused);
        struct frame_event second = read_in_pieces(&seed, masked, &wire, &unused, &unused);
        assert_int_equal(first.kind, second.kind);
        assert_int_equal(first.code, second.code);
        faults += first.kind == FRAME_FAULT;
    }
    assert_true(faults > 500);
}

/* The examples of RFC 6455, section 5.7. */
TEST(frames_are_written_as_the_standard_shows)
{
    scoped_buf struct buf out = {0};

    frame_write(&out, OPCODE_TEXT, (struct bytes){"Hello", 5}, NULL);
    frame_write(&out, OPCODE_PONG, (struct bytes){"Hello", 5}, (const uint8_t *)"\x37\xFA\x21\x3D");
    assert_string_equal(buf_string(&out),
                        "\x81\x05Hello\x8A\x85\x37\xFA\x21\x3D\x7F\x9F\x4D\x51\x58");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_split_gives_the_same_messages),
        cmocka_unit_test(a_damaged_stream_ends_alike_however_it_is_split),
        cmocka_unit_test(frames_are_written_as_the_standard_shows),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
