/* Plain descriptor work. */
#pragma once

#include <stddef.h>

#include "execd/base/buf.h"
#include "execd/base/error.h"

/* For descriptors that block. Returns -1 with errno set. */
int fd_write_all(int fd, const void *data, size_t len);
/* Appends everything up to the end of file. More than `max_bytes` is an error. */
int fd_read_all(int fd, size_t max_bytes, struct buf *out, struct error *err);
/*
 * For the kernel's small files, which take one call. The text read is cut to fit, and ends in NUL.
 * Both are async-signal-safe, and return -1 with errno set.
 */
int fd_read_text(int dir, const char *name, char *text, size_t size);
int fd_write_text(int dir, const char *name, const char *text);
/* The number that such a file starts with. */
uint64_t fd_read_number(int dir, const char *name, uint64_t fallback);
/* Appends a whole file of at most `max_bytes`, and gives it as a string or NULL. */
char *fd_read_file(int dir, const char *name, size_t max_bytes, struct buf *out, struct error *err);
/* Closes `first` and every descriptor above it. */
void fd_close_from(int first);
/* Fills any of 0, 1 and 2 that is closed, so that nothing opened later is mistaken for stdio. */
void fd_fill_stdio(void);
