/* $NAME and ${NAME}, as the dialect reads them in paths and in the env file. */
#pragma once

#include "execd/base/arena.h"
#include "execd/base/buf.h"
#include "execd/base/error.h"
#include "execd/base/util.h"

/* If `text` starts with a reference, sets `name` and returns the reference's length; else 0. */
size_t variable_reference(const char *text, struct bytes *name);
/* Expands variables from `env`, then a leading ~ to `home`. An undefined one is ERROR_NOT_FOUND. */
int expand_path(struct arena *arena, const char *path, struct strings env, const char *home,
                const char **expanded, struct error *err);
