/*
 * A growing byte buffer; all zeros is an empty one. A failed allocation sets `failed` and turns
 * later additions into no-ops, so a writer checks once, at the end.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct buf {
    char *data;
    size_t len, cap;
    bool failed;
};

/* Room for `len` more bytes, or NULL. The caller adds what it wrote to buf->len. */
char *buf_reserve(struct buf *buf, size_t len);
void buf_add(struct buf *buf, const void *data, size_t len);
void buf_add_char(struct buf *buf, char c);
void buf_add_string(struct buf *buf, const char *string);
void buf_add_uint(struct buf *buf, uint64_t value);
/* The contents with a NUL after them, or NULL if anything failed. */
char *buf_string(struct buf *buf);
/* Empties the buffer, and gives its memory back if that is more than `keep_bytes`. */
void buf_reset(struct buf *buf, size_t keep_bytes);
void buf_done(struct buf *buf);

#define scoped_buf __attribute__((cleanup(buf_done)))
