#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define UTF8_REPLACEMENT "\xEF\xBF\xBD"

/* The start of a character whose remaining bytes have not come yet. */
struct utf8_partial {
    uint8_t len;
    char bytes[3];
};

enum utf8_kind {
    UTF8_VALID,
    UTF8_INVALID,
    UTF8_CUT_SHORT,
};

/*
 * Classifies the first character of a non-empty text and returns its length. An invalid one is as
 * long as Unicode's "maximal subpart", so U+FFFD lands where browsers and Python put it.
 */
size_t utf8_next(const char *text, size_t len, enum utf8_kind *kind);
/* The first character and its length. An invalid byte stands alone, as a value past Unicode's. */
size_t utf8_decode(const char *text, size_t len, uint32_t *character);
/* How many bytes at the end (0 to 3) begin a character without finishing it. */
size_t utf8_unfinished(const char *text, size_t len);
/* Advances `partial` over the text that follows it. */
void utf8_track(struct utf8_partial *partial, const char *text, size_t len);
/* The same, but false as soon as the text cannot be valid. */
bool utf8_check(struct utf8_partial *partial, const char *text, size_t len);
/* 3 if the text starts with a byte order mark, else 0. */
size_t utf8_bom_length(const char *text, size_t len);

static inline bool utf8_is_continuation(char byte)
{
    return ((unsigned char)byte & 0xC0) == 0x80;
}
