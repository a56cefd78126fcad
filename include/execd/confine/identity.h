/* Who a command runs as. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "execd/base/arena.h"
#include "execd/base/error.h"

struct identity {
    uid_t uid;
    gid_t gid;
    gid_t *groups;
    size_t group_count;
    const char *name; /* NULL for a uid without an account */
    const char *home;
};

/* Checks the form only: "name", "uid", "name:group" or "uid:gid". */
int identity_check(const char *user, struct error *err);
/* Looks the account up, which may block. A uid without one gets the same number as its group. */
int identity_resolve(struct arena *arena, const char *user, struct identity *identity,
                     struct error *err);
/* Whether it is the same user as `allowed`, with no group that that one lacks. */
bool identity_within(const struct identity *identity, const struct identity *allowed);
/* Becomes that user for good. Async-signal-safe; returns -1 with errno set. */
int identity_assume(const struct identity *identity);

/* What a thread was before it acted as another user. Starts zeroed, and can be used again. */
struct identity_loan {
    bool open, groups_changed, capabilities_changed;
    struct identity own;
    uint32_t capabilities[6];
};

/* Gives the calling thread alone that user's rights, and no more. Returns -1 with errno set. */
int identity_borrow(const struct identity *identity, struct arena *arena,
                    struct identity_loan *loan);
/* Also after a failure. */
void identity_return(struct identity_loan *loan);
