/* Entity tags: a short text that changes when a file does. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#include "execd/base/error.h"

#define ETAG_SIZE 72

/* With its quotes. */
const char *etag_of(const struct stat *info, char tag[ETAG_SIZE]);
/*
 * Whether a header such as If-Match names it. The quotes may be left out, as people do. A weak tag
 * (W/) counts only for If-None-Match.
 */
bool etag_listed(const char *header, const struct stat *info, bool weak);
/* `header` may be NULL, and `info` too, for a file that is not there. */
int etag_check_match(const char *header, const char *path, const struct stat *info,
                     struct error *err);
/*
 * The kernel's clock for files moves in steps of milliseconds, and inodes are reused. So after a
 * write, this makes sure that the time has moved on from `before`.
 */
void etag_renew(int fd, const struct stat *before);
