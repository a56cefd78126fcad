/* Replacing text in a file of any size. Every other byte stays as it was. */
#pragma once

#include "execd/fs/draft.h"

#define MAX_EDITS 1000

struct edit {
    struct bytes old, new;
    bool all; /* otherwise it must be there exactly once */
};

struct edit_request {
    const struct edit *edits; /* each works on the result of those before it */
    size_t count;
    const char *if_match, *if_none_match; /* or NULL */
    bool may_miss;                        /* text that is not there is no error */
};

/* All or nothing. The draft, which needs draft_done, tells the outcome. */
int edit_file(const struct fs *fs, const char *path, const struct edit_request *request,
              struct draft *draft, uint64_t *replaced, struct error *err);
