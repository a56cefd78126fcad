/* The native API. It takes no settings. */
#pragma once

#include "execd/api/api.h"

extern const struct dialect v1_dialect;

/* The OpenAPI description of every dialect's routes. */
struct bytes v1_openapi(void);
