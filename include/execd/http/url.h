/* Paths and query strings. */
#pragma once

#include <stdbool.h>

#include "execd/base/arena.h"
#include "execd/base/error.h"
#include "execd/base/util.h"

#define URL_MAX_CAPTURES 4

/* The parts of a path that stood for the {names} of a pattern, in order, still encoded. */
struct url_captures {
    struct bytes items[URL_MAX_CAPTURES];
    size_t count;
};

/*
 * In a pattern such as "/v1/processes/{id}/stdin", a {name} is one non-empty segment. But a last
 * "/{path}" is all the rest, with its first slash, and may be empty.
 */
bool url_match(const char *pattern, const char *path, struct url_captures *captures);
/* Undoes percent-encoding; in a query, '+' is a space too. Refuses bad escapes and %00. */
int url_decode(struct arena *arena, struct bytes text, bool query, char **decoded,
               struct error *err);
/* Takes the next name=value off the front of `*query`; false at the end. */
bool url_next_parameter(const char **query, struct bytes *name, struct bytes *value);
