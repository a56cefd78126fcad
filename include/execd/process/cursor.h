/*
 * Reads a log as pieces that tile it: each starts at the `next` of the one before, and a new cursor
 * at any `next` goes on with the same bytes.
 *
 * With whole characters, a character belongs to the piece in which its last byte falls. Usually a
 * piece just stops short of an unfinished one. If the other stream wrote in the middle of a
 * character, its first bytes are covered by an empty piece, and arrive with the rest.
 */
#pragma once

#include "execd/process/log.h"

struct log_piece {
    bool gap; /* these bytes are no longer kept */
    uint64_t offset, next;
    struct log_span span; /* valid until the next piece of any cursor, or the next trim */
};

struct log_cursor {
    struct output_log *log; /* borrowed */
    bool whole_characters;
    uint64_t next;    /* of the last piece */
    uint64_t read;    /* ahead of `next` by the start of a character */
    enum stream last; /* the stream of those bytes */
    bool owes_unfinished;
    struct utf8_partial partial[STREAM_COUNT];
};

/* For an offset up to the log's end. */
void log_cursor_init(struct log_cursor *cursor, struct output_log *log, uint64_t offset,
                     bool whole_characters);
/*
 * The next piece before `stop`, or false if there is none for now. `final` says that nothing will
 * follow, so that an unfinished character is given as it is.
 */
bool log_cursor_next(struct log_cursor *cursor, uint64_t stop, bool final, struct log_piece *piece);
