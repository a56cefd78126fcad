/* Reading a regular file, whatever size it claims to have. */
#pragma once

#include <sys/stat.h>

#include "execd/fs/fs.h"

/* Follows links. A folder, FIFO or device is ERROR_INVALID_ARGUMENT, and is not opened. */
int reader_open(int dir, const char *name, const char *path, struct stat *info, struct error *err);
/* Reads until `size` bytes have come or the file ends. Returns how many, or -1 with errno set. */
ssize_t reader_fill(int fd, char *to, size_t size);
