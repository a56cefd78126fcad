/* The native API. Its settings are a struct v1_settings. */
#pragma once

#include "execd/api/api.h"
#include "execd/process/supervisor.h"

/* Borrowed. */
struct v1_settings {
    const struct supervisor_limits *supervisor;
    const struct http_limits *http;
    const char *state_dir; /* or NULL */
};

extern const struct dialect v1_dialect;

/* Adds the OpenAPI description of every dialect's routes. */
int v1_openapi(struct buf *out, struct error *err);
