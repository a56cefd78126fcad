/* Finding plain text, sixteen places at a time. */
#pragma once

#include <stdbool.h>

#include "execd/base/util.h"

/* Where `needle` first starts in `text`, or NULL. With `ignore_case`, it must be ASCII. */
const char *literal_find(struct bytes text, struct bytes needle, bool ignore_case);
size_t count_newlines(const char *text, size_t len);
