/*
 * Writes JSON straight into a buffer. Each value takes its key (one of our own literals), or NULL
 * inside an array and at the top. Commas follow from the byte before, so there is no other state;
 * a writer that sends a document in parts adds the comma at the start of a part itself.
 */
#pragma once

#include "execd/base/buf.h"

void json_open(struct buf *out, const char *key, char bracket);
void json_close(struct buf *out, char bracket);
/* NULL becomes null. */
void json_string(struct buf *out, const char *key, const char *value);
void json_uint(struct buf *out, const char *key, uint64_t value);
void json_int(struct buf *out, const char *key, int value);
/* Not negative; rounded to two decimals. */
void json_decimal(struct buf *out, const char *key, double value);
void json_bool(struct buf *out, const char *key, bool value);
void json_null(struct buf *out, const char *key);
void json_time(struct buf *out, const char *key, int64_t unix_ms);
/* A key that is not one of our literals. Its value follows, with a NULL key. */
void json_key(struct buf *out, const char *key);

/*
 * The inside of a string, between json_open and json_close with '"'. Invalid UTF-8 becomes U+FFFD
 * and makes it return true. U+0085, U+2028 and U+2029 are escaped, because some readers of
 * line-based streams break lines at them.
 */
bool json_escape(struct buf *out, const char *text, size_t len);
