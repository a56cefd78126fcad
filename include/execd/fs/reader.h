/* Reading a regular file, whatever size it claims to have. */
#pragma once

#include <sys/stat.h>

#include "execd/base/buf.h"
#include "execd/fs/fs.h"

/* Follows links. A folder, FIFO or device is ERROR_INVALID_ARGUMENT, and is not opened. */
int reader_open(int dir, const char *name, const char *path, struct stat *info, struct error *err);
/* Reads until `size` bytes have come or the file ends. Returns how many, or -1 with errno set. */
ssize_t reader_fill(int fd, char *to, size_t size);

/* Picks lines out of a file that comes in parts. Starts zeroed but for the first three. */
struct line_picker {
    uint64_t first, last; /* counted from 1 */
    bool joined;          /* LF and CRLF become LF, and the last line has none */
    uint64_t passed;
    bool owes_newline, holds_return;
};

/* Adds the part's wanted bytes to `out`, and returns whether more are wanted. Empty is the end. */
bool line_picker_take(struct line_picker *picker, const char *data, size_t len, struct buf *out);
