#include "execd/base/utf8.h"

#include <string.h>

#include "execd/base/util.h"

size_t utf8_next(const char *text, size_t len, enum utf8_kind *kind)
{
    const unsigned char *bytes = (const unsigned char *)text;
    unsigned lead = bytes[0];

    if (lead < 0xC2 || lead > 0xF4) {
        *kind = lead < 0x80 ? UTF8_VALID : UTF8_INVALID;
        return 1;
    }
    size_t need = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
    /* The second byte's range rules out overlong forms, surrogates and values past U+10FFFF. */
    unsigned low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    unsigned high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
    for (size_t at = 1; at < need; at++) {
        if (at == len || bytes[at] < low || bytes[at] > high) {
            *kind = at == len ? UTF8_CUT_SHORT : UTF8_INVALID;
            return at;
        }
        low = 0x80;
        high = 0xBF;
    }
    *kind = UTF8_VALID;
    return need;
}

size_t utf8_decode(const char *text, size_t len, uint32_t *character)
{
    enum utf8_kind kind;
    size_t size = utf8_next(text, len, &kind);

    *character = (unsigned char)*text;
    if (kind != UTF8_VALID) {
        *character += 0x110000;
        return 1;
    }
    if (size > 1)
        *character &= 0x7FU >> size;
    for (size_t at = 1; at < size; at++)
        *character = *character << 6 | ((unsigned char)text[at] & 0x3F);
    return size;
}

size_t utf8_unfinished(const char *text, size_t len)
{
    for (size_t back = 1; back <= 3 && back <= len; back++) {
        if (!utf8_is_continuation(text[len - back])) {
            enum utf8_kind kind;
            (void)utf8_next(text + len - back, back, &kind);
            return kind == UTF8_CUT_SHORT ? back : 0;
        }
    }
    return 0;
}

void utf8_track(struct utf8_partial *partial, const char *text, size_t len)
{
    char last[6];
    size_t fresh = min_of(len, 3);
    size_t total = partial->len + fresh;

    memcpy(last, partial->bytes, partial->len);
    memcpy(last + partial->len, text + len - fresh, fresh);
    partial->len = (uint8_t)utf8_unfinished(last, total);
    memcpy(partial->bytes, last + total - partial->len, partial->len);
}

bool utf8_check(struct utf8_partial *partial, const char *text, size_t len)
{
    enum utf8_kind kind = UTF8_VALID;
    size_t at = 0;

    if (partial->len) {
        char joined[sizeof partial->bytes * 2];
        size_t fresh = min_of(len, sizeof partial->bytes);
        memcpy(joined, partial->bytes, partial->len);
        memcpy(joined + partial->len, text, fresh);
        at = utf8_next(joined, partial->len + fresh, &kind) - partial->len;
    }
    while (kind == UTF8_VALID && at < len)
        at += utf8_next(text + at, len - at, &kind);
    utf8_track(partial, text, len);
    return kind != UTF8_INVALID;
}

size_t utf8_bom_length(const char *text, size_t len)
{
    return len >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
}
