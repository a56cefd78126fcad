/* The lines that match, in a file or a tree, found a little at a time. */
#pragma once

#include "execd/fs/walk.h"

#define GREP_MAX_PATTERN_BYTES 1024
/* Of a longer line, this much around the match is shown. */
#define GREP_TEXT_BYTES 2048

struct grep_request {
    const char *pattern; /* borrowed */
    bool regex, ignore_case;
    struct walk_choice choice;
};

/* Lasts until the next call. */
struct grep_match {
    const char *path;
    uint64_t line;
    struct bytes text; /* without the line's end */
    bool cut;
};

enum grep_event {
    GREP_END,
    GREP_MATCH,
    GREP_PASSED,
};

struct grep;

/* Borrows `path`. `*made` needs grep_free, also after a failure. */
int grep_open(struct grep **made, const struct fs *fs, const char *path,
              const struct grep_request *request, struct error *err);
/* Returns an event, or -1. */
int grep_next(struct grep *grep, struct grep_match *match, struct error *err);
/* Files and folders that were skipped. */
uint64_t grep_unreadable(const struct grep *grep);
void grep_free(struct grep *grep);
