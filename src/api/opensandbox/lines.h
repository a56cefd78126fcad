/*
 * Turns a log into one event for each line of each stream. An unfinished line waits in a log of its
 * own and is sent from there in parts, so even the longest takes little memory.
 */
#pragma once

#include "execd/base/buf.h"
#include "execd/process/cursor.h"

#define MAX_LINE_BYTES (16 * MIB)

enum line_rule {
    LINES_KEEP,     /* LF and CR each end a line, and stay */
    LINES_STRIP,    /* they go; CRLF counts once, and an empty line is "\n" */
    LINES_STRIP_LF, /* only LF ends one, and goes with a CR before it; empty lines are left out */
};

struct lines {
    struct output_log *log;    /* borrowed */
    struct log_store *scratch; /* borrowed */
    enum line_rule rule;
    uint64_t offset;
    struct output_log *unfinished[STREAM_COUNT];
    bool after_cr[STREAM_COUNT];
    /* The event that is open, if any: */
    struct output_log *sending;
    struct buf head; /* how the events of one span begin: they are all alike */
    struct log_cursor cursor;
};

void lines_init(struct lines *lines, struct output_log *log, struct log_store *scratch,
                enum line_rule rule);
void lines_done(struct lines *lines);
/*
 * Adds events for the output before `stop` until `out` has about `size` bytes; with `final`, the
 * unfinished lines too. Returns 1 if there is more, in which case an event may be left open; 0 if
 * not; -1 if bytes have been lost.
 */
int lines_fill(struct lines *lines, uint64_t stop, bool final, struct buf *out, size_t size);
