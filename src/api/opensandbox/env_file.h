/* The file that EXECD_ENVS names: variables for every command, which the SDKs append to. */
#pragma once

#include "execd/base/arena.h"
#include "execd/base/error.h"
#include "execd/base/util.h"

#define ENV_FILE_MAX_BYTES (8 * MIB)

/* Reads it afresh. With no such variable or file there are no entries. */
int env_file_load(struct arena *arena, struct strings daemon_env, struct strings *entries,
                  struct error *err);
