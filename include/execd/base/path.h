/* Paths as text. */
#pragma once

#include <stdbool.h>

/* Whether a part of an absolute path is . or .. */
bool path_has_dots(const char *path);
