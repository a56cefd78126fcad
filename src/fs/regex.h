/*
 * Regular expressions that take time in proportion to the text, and no memory for a line of any
 * length. libc's can take exponential time and memory, cannot be interrupted, and differ between
 * glibc and musl.
 */
#pragma once

#include "execd/base/buf.h"
#include "execd/base/error.h"
#include "execd/base/util.h"

/* After {n,m} has been multiplied out. */
#define REGEX_MAX_STEPS 4096

/* All zeros is safe for regex_done. */
struct regex {
    struct buf steps, ranges;
    bool ignore_case;
    bool may_start[256]; /* by a character's first byte */

    /* A search under way. */
    int *room;
    int waiting_count;
    unsigned *seen, round;
};

/* What the compiler makes and the search runs. Jumps count from their own step. */
struct regex_step {
    enum regex_op {
        REGEX_CHARACTER, /* `value` */
        REGEX_SET,       /* `count` ranges from number `value` on */
        REGEX_NOT_SET,
        REGEX_FORK, /* to the next step and by `value` */
        REGEX_JUMP,
        REGEX_LINE_START,
        REGEX_LINE_END,
        REGEX_WORD_START,
        REGEX_WORD_END,
        REGEX_WORD_EDGE,
        REGEX_NO_WORD_EDGE,
        REGEX_MATCH,
    } op;
    int value, count;
};

struct regex_range {
    uint32_t low, high;
    int named; /* or -1; an enum charset */
    bool negated;
};

/* With `literal`, no character is special. */
int regex_compile(struct regex *regex, const char *pattern, bool literal, bool ignore_case,
                  struct error *err);
/* For regex_compile. */
int regex_prepare(struct regex *regex, struct error *err);
/*
 * Goes on from `*at` in `text`, whose start is a line's unless `*at` is past it. Returns true with
 * `*at` where a match ends, or false when it has passed `stop` or done a turn's work. It looks a
 * few bytes beyond `stop`; only where that is the text's length does the last line end there.
 */
bool regex_search(struct regex *regex, struct bytes text, size_t *at, size_t stop);
/* Forgets a search under way. */
void regex_restart(struct regex *regex);
void regex_done(struct regex *regex);
