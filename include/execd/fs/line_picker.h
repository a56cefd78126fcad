/* Picks lines out of a file that comes in parts. */
#pragma once

#include "execd/base/buf.h"

/* Starts zeroed but for the first three. */
struct line_picker {
    uint64_t first, last; /* counted from 1 */
    bool joined;          /* LF and CRLF become LF, and the last line has none */
    uint64_t passed;
    bool owes_newline, holds_return;
};

/* Adds the part's wanted bytes to `out`, and returns whether more are wanted. Empty is the end. */
bool line_picker_take(struct line_picker *picker, const char *data, size_t len, struct buf *out);
