/* Environments as lists of "NAME=value". A bare "NAME" in a layer removes that variable. */
#pragma once

#include "execd/base/arena.h"
#include "execd/base/error.h"
#include "execd/base/util.h"

/* The kernel's limit on one variable or argument, with its NUL. */
#define MAX_ARGUMENT_BYTES (128 * KIB)

/* The length of the shell variable's name that `text` starts with, or 0. */
size_t env_name_length(const char *text);
/* The last value of the variable whose name is the first `len` bytes of `name`, or NULL. */
const char *env_find(struct strings env, const char *name, size_t len);
const char *env_get(struct strings env, const char *name);
/* Later entries win. The result is sorted by name, ends in NULL and borrows the strings. */
int env_merge(struct arena *arena, const struct strings *layers, size_t count,
              struct strings *merged, struct error *err);
/* For a merged one. */
bool env_has(struct strings sorted, struct bytes name);
