/* RFC 8259's grammar, read the slow and plain way. */
#pragma once

#include <stdbool.h>

#include "execd/base/util.h"

/* A byte order mark may come first. */
bool json_is_valid(struct bytes text);
