#include "execd/base/json_writer.h"

#include <endian.h>
#include <string.h>

#include "execd/base/clock.h"
#include "execd/base/codec.h"
#include "execd/base/utf8.h"
#include "execd/base/util.h"

/* The compiler maps this to SSE2 or NEON, and to plain code elsewhere. */
typedef signed char lanes __attribute__((vector_size(16)));

#define ESCAPE_MAX_BYTES 6
#define SLICE_BYTES (8 * KIB)

static bool ends_value(char c)
{
    return c && c != '{' && c != '[' && c != ',' && c != ':' && c != ' ' && c != '\n';
}

static void begin_value(struct buf *out, const char *key)
{
    char *to = buf_reserve(out, (key ? strlen(key) : 0) + sizeof ",\"\":");

    if (!to)
        return;
    if (out->len && ends_value(to[-1]))
        *to++ = ',';
    if (key) {
        *to++ = '"';
        while (*key)
            *to++ = *key++;
        *to++ = '"';
        *to++ = ':';
    }
    out->len = (size_t)(to - out->data);
}

void json_open(struct buf *out, const char *key, char bracket)
{
    begin_value(out, key);
    buf_add_char(out, bracket);
}

void json_close(struct buf *out, char bracket)
{
    buf_add_char(out, bracket);
}

void json_string(struct buf *out, const char *key, const char *value)
{
    if (!value) {
        json_null(out, key);
        return;
    }
    json_open(out, key, '"');
    (void)json_escape(out, value, strlen(value));
    json_close(out, '"');
}

void json_uint(struct buf *out, const char *key, uint64_t value)
{
    begin_value(out, key);
    buf_add_uint(out, value);
}

void json_int(struct buf *out, const char *key, int value)
{
    begin_value(out, key);
    if (value < 0)
        buf_add_char(out, '-');
    buf_add_uint(out, (uint64_t)llabs(value));
}

void json_decimal(struct buf *out, const char *key, double value)
{
    uint64_t hundredths = (uint64_t)(value * 100 + 0.5);
    const char fraction[] = {'.', (char)('0' + hundredths / 10 % 10),
                             (char)('0' + hundredths % 10)};

    json_uint(out, key, hundredths / 100);
    if (hundredths % 100)
        buf_add(out, fraction, sizeof fraction);
}

void json_bool(struct buf *out, const char *key, bool value)
{
    begin_value(out, key);
    buf_add_string(out, value ? "true" : "false");
}

void json_null(struct buf *out, const char *key)
{
    begin_value(out, key);
    buf_add_string(out, "null");
}

void json_key(struct buf *out, const char *key)
{
    json_string(out, NULL, key);
    buf_add_char(out, ':');
}

void json_time(struct buf *out, const char *key, int64_t unix_ms)
{
    json_open(out, key, '"');
    char *text = buf_reserve(out, CLOCK_TEXT_SIZE);
    if (text) {
        clock_format(unix_ms, text);
        out->len += strlen(text);
    }
    json_close(out, '"');
}

/* Copies 16 bytes, and returns how many of them, from the first on, need no escape. */
static inline size_t copy_plain(char *to, const char *from)
{
    lanes in;
    uint64_t halves[2];

    memcpy(&in, from, sizeof in);
    memcpy(to, &in, sizeof in);
    /* The lanes are signed, so the first test catches non-ASCII bytes as well. */
    lanes special = (in < 0x20) | (in == '"') | (in == '\\');
    memcpy(halves, &special, sizeof halves);
    if (!(halves[0] | halves[1]))
        return sizeof in;
    if (halves[0])
        return (size_t)__builtin_ctzll(le64toh(halves[0])) / 8;
    return 8 + (size_t)__builtin_ctzll(le64toh(halves[1])) / 8;
}

static char *put_code(char *to, unsigned code)
{
    unsigned char halves[2] = {(unsigned char)(code >> 8), (unsigned char)code};

    *to++ = '\\';
    *to++ = 'u';
    hex_encode(to, halves, sizeof halves);
    return to + 4;
}

static inline char *put_ascii(char *to, unsigned char c)
{
    static const char short_forms[128] = {
        ['\n'] = 'n', ['\r'] = 'r', ['\t'] = 't', ['"'] = '"', ['\\'] = '\\'};

    if (short_forms[c]) {
        *to++ = '\\';
        *to++ = short_forms[c];
    } else if (c < 0x20) {
        to = put_code(to, c);
    } else {
        *to++ = (char)c;
    }
    return to;
}

static char *put_character(char *to, const char *from, size_t len)
{
    if (len == 2 && memcmp(from, "\xC2\x85", 2) == 0)
        return put_code(to, 0x85);
    if (len == 3 && memcmp(from, "\xE2\x80", 2) == 0 && ((unsigned char)from[2] & 0xFE) == 0xA8)
        return put_code(to, 0x2028 + ((unsigned)from[2] & 1));
    return mempcpy(to, from, len);
}

bool json_escape(struct buf *out, const char *text, size_t len)
{
    bool lossy = false;

    /* In slices, so that room for the worst case is never many times a large text. */
    for (size_t at = 0; at < len;) {
        size_t stop = min_of(len, at + SLICE_BYTES);
        char *to = buf_reserve(out, (stop - at + sizeof(lanes)) * ESCAPE_MAX_BYTES);
        if (!to)
            break;
        while (at < stop) {
            if (len - at >= sizeof(lanes)) {
                size_t plain = copy_plain(to, text + at);
                /* A branch with a constant step lets the processor run ahead. */
                if (plain == sizeof(lanes)) {
                    to += sizeof(lanes);
                    at += sizeof(lanes);
                    continue;
                }
                to += plain;
                at += plain;
            }
            if ((unsigned char)text[at] < 0x80) {
                to = put_ascii(to, (unsigned char)text[at++]);
                continue;
            }
            enum utf8_kind kind;
            size_t size = utf8_next(text + at, len - at, &kind);
            to = kind == UTF8_VALID ? put_character(to, text + at, size)
                                    : put_character(to, UTF8_REPLACEMENT, 3);
            lossy |= kind != UTF8_VALID;
            at += size;
        }
        out->len = (size_t)(to - out->data);
    }
    return lossy;
}
