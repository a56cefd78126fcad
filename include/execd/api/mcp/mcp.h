/* The Model Context Protocol over streamable HTTP, with no state between requests. No settings. */
#pragma once

#include "execd/api/api.h"

extern const struct dialect mcp_dialect;
