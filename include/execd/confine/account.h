/* The user and group databases. A lookup may block, and is safe in any thread. */
#pragma once

#include <stdint.h>

#include "execd/base/arena.h"
#include "execd/base/error.h"

/* One more is the -1 that tells the kernel to change nothing. */
#define MAX_ID 4294967294U

enum account_kind {
    ACCOUNT_USER,
    ACCOUNT_GROUP,
};

struct account {
    const char *name;
    uint32_t id;
    uint32_t group; /* only a user has these two */
    const char *home;
};

/* By name or, if that is NULL, by id. Returns 1 if there is one, and 0 if not. */
int account_find(struct arena *arena, enum account_kind kind, const char *name, uint32_t id,
                 struct account *account, struct error *err);
/* For a name that exists, or a number. */
int account_id(enum account_kind kind, const char *name, uint32_t *id, struct error *err);
