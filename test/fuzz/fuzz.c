#include "fuzz.h"

#include <stdio.h>

#define STRETCH_BYTES (16 * KIB)
#define MAX_STRETCHES 9
/* Roughly. Each may cost system calls. */
#define MAX_PIECES 64

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_one((struct bytes){(const char *)data, size});
    return 0;
}

void fuzz_fail(const char *file, int line, const char *claim)
{
    (void)fprintf(stderr, "%s:%d: does not hold: %s\n", file, line, claim);
    abort();
}

struct bytes bytes_of(const struct buf *buf)
{
    require(!buf->failed);
    return (struct bytes){buf->len ? buf->data : "", buf->len};
}

struct bytes bytes_of_string(const char *string)
{
    return (struct bytes){string, strlen(string)};
}

bool bytes_equal(struct bytes a, struct bytes b)
{
    return a.len == b.len && (!a.len || memcmp(a.data, b.data, a.len) == 0);
}

char *copy_exactly(struct bytes bytes)
{
    char *copy = malloc(max_of(bytes.len, 1));

    require(copy);
    return memcpy(copy, bytes.data, bytes.len);
}

bool is_utf8(struct bytes text)
{
    static const uint32_t least[] = {0, 0x80, 0x800, 0x10000};

    while (text.len) {
        uint32_t value = take_byte(&text);
        unsigned more = (value >= 0xC0) + (value >= 0xE0) + (value >= 0xF0);
        if (value >= 0xF8 || (value >= 0x80 && !more))
            return false;
        value &= more ? 0x3FU >> more : 0x7F;
        for (unsigned i = 0; i < more; i++) {
            uint8_t next = take_byte(&text);
            if (next >> 6 != 2)
                return false;
            value = value << 6 | (next & 0x3FU);
        }
        if (value < least[more] || value > 0x10FFFF || (value >= 0xD800 && value <= 0xDFFF))
            return false;
    }
    return true;
}

static struct bytes take(struct bytes *input, size_t len)
{
    struct bytes taken = {input->data, min_of(len, input->len)};

    *input = (struct bytes){input->data + taken.len, input->len - taken.len};
    return taken;
}

static struct bytes take_until(struct bytes *input, char end)
{
    const char *found = memchr(input->data, end, input->len);

    return take(input, found ? (size_t)(found - input->data) : input->len);
}

uint8_t take_byte(struct bytes *input)
{
    return input->len ? (uint8_t)*take(input, 1).data : 0;
}

char *take_string(struct arena *arena, struct bytes *input, char end)
{
    struct bytes text = take_until(input, end);
    char *copy = arena_copy(arena, text.data, strnlen(text.data, text.len));

    require(copy);
    (void)take_byte(input);
    return copy;
}

void take_stretched(struct bytes *input, struct buf *out)
{
    for (int count = 0; input->len; count++) {
        struct bytes plain =
            count < MAX_STRETCHES ? take_until(input, '\xF7') : take(input, input->len);
        buf_add(out, plain.data, plain.len);
        char *to = take_byte(input) ? buf_reserve(out, STRETCH_BYTES) : NULL;
        if (to) {
            memset(to, 'a', STRETCH_BYTES);
            out->len += STRETCH_BYTES;
        }
    }
}

struct splitter splitter_take(struct bytes *input)
{
    uint32_t first = take_byte(input), second = take_byte(input);

    return (struct splitter){.longest = (size_t)1 << first % 8, .state = first << 8 | second};
}

bool splitter_next(struct splitter *splitter, struct bytes *piece)
{
    size_t longest = max_of(splitter->longest, splitter->rest.len / MAX_PIECES * 2);

    splitter_done(splitter);
    if (!splitter->rest.len)
        return false;
    splitter->state = splitter->state * 1664525 + 1013904223;
    *piece =
        take(&splitter->rest, splitter->longest ? 1 + (splitter->state >> 16) % longest : SIZE_MAX);
    piece->data = splitter->piece = copy_exactly(*piece);
    return true;
}

void splitter_done(struct splitter *splitter)
{
    free(splitter->piece);
    splitter->piece = NULL;
}
