#include "execd/base/buf.h"

#include <string.h>

#include "execd/base/util.h"

#define SHORT_BYTES 256

/* Apart, so that the usual case saves no registers. */
__attribute__((noinline)) static char *grow(struct buf *buf, size_t len)
{
    size_t cap = max_of(buf->len + len, max_of(buf->cap + buf->cap / 2, 256));
    char *data = len < SIZE_MAX / 4 ? realloc(buf->data, cap) : NULL;

    if (!data) {
        buf->failed = true;
        return NULL;
    }
    buf->data = data;
    buf->cap = cap;
    return data + buf->len;
}

char *buf_reserve(struct buf *buf, size_t len)
{
    if (buf->failed)
        return NULL;
    return buf->data && len <= buf->cap - buf->len ? buf->data + buf->len : grow(buf, len);
}

/* Replies are made of short pieces, and musl's memcpy takes long to get going. */
static void copy(char *to, const char *from, size_t len)
{
    const size_t word = sizeof(uint64_t);

    if (len > SHORT_BYTES) {
        memcpy(to, from, len);
    } else if (len >= word) {
        for (size_t at = 0; at < len - word; at += word)
            memcpy(to + at, from + at, word);
        memcpy(to + len - word, from + len - word, word);
    } else {
        for (size_t at = 0; at < len; at++)
            to[at] = from[at];
    }
}

void buf_add(struct buf *buf, const void *data, size_t len)
{
    char *to = len ? buf_reserve(buf, len) : NULL;

    if (to) {
        copy(to, data, len);
        buf->len += len;
    }
}

void buf_add_char(struct buf *buf, char c)
{
    char *to = buf_reserve(buf, 1);

    if (to) {
        *to = c;
        buf->len++;
    }
}

void buf_add_string(struct buf *buf, const char *string)
{
    buf_add(buf, string, strlen(string));
}

void buf_add_uint(struct buf *buf, uint64_t value)
{
    char digits[20];
    size_t at = sizeof digits;

    do {
        digits[--at] = (char)('0' + value % 10);
        value /= 10;
    } while (value);
    buf_add(buf, digits + at, sizeof digits - at);
}

char *buf_string(struct buf *buf)
{
    char *end = buf_reserve(buf, 1);

    if (!end)
        return NULL;
    *end = '\0';
    return buf->data;
}

void buf_reset(struct buf *buf, size_t keep_bytes)
{
    if (buf->cap > keep_bytes)
        buf_done(buf);
    buf->len = 0;
    buf->failed = false;
}

void buf_done(struct buf *buf)
{
    free(buf->data);
    *buf = (struct buf){0};
}
