#include "execd/process/cursor.h"

#include <string.h>

/* A span with the start of its first character put back before it. */
static char joined[sizeof(struct utf8_partial) + LOG_BLOCK_BYTES];

static void seek(struct log_cursor *cursor, uint64_t offset)
{
    cursor->next = cursor->read = offset;
    memset(cursor->partial, 0, sizeof cursor->partial);
    if (cursor->whole_characters && offset >= output_log_start(cursor->log)) {
        struct log_position position = output_log_position(cursor->log, offset);
        memcpy(cursor->partial, position.partial, sizeof cursor->partial);
    }
}

void log_cursor_init(struct log_cursor *cursor, struct output_log *log, uint64_t offset,
                     bool whole_characters)
{
    *cursor = (struct log_cursor){.log = log, .whole_characters = whole_characters};
    seek(cursor, offset);
}

static bool give(struct log_cursor *cursor, struct log_span span, uint64_t next,
                 struct log_piece *piece)
{
    *piece = (struct log_piece){.offset = cursor->next, .next = next, .span = span};
    cursor->next = next;
    return true;
}

static bool give_gap(struct log_cursor *cursor, uint64_t next, struct log_piece *piece)
{
    *piece = (struct log_piece){.gap = true, .offset = cursor->next, .next = next};
    seek(cursor, next);
    return true;
}

static bool give_unfinished(struct log_cursor *cursor, struct log_piece *piece)
{
    /* A cursor that began at the end of a finished log would repeat what its predecessor gave. */
    for (int turn = 0; cursor->owes_unfinished && turn < STREAM_COUNT; turn++) {
        enum stream stream = (enum stream)((cursor->last + turn) % STREAM_COUNT);
        struct utf8_partial *partial = &cursor->partial[stream];
        if (partial->len) {
            struct log_span span = {stream, partial->bytes, partial->len};
            partial->len = 0;
            return give(cursor, span, cursor->read, piece);
        }
    }
    return false;
}

/* Moves the span's ends to character boundaries, and returns how much it held back. */
static size_t align(struct utf8_partial *partial, struct log_span *span)
{
    if (partial->len) {
        memcpy(joined, partial->bytes, partial->len);
        memcpy(joined + partial->len, span->data, span->len);
        span->data = joined;
        span->len += partial->len;
    }
    partial->len = (uint8_t)utf8_unfinished(span->data, span->len);
    span->len -= partial->len;
    memcpy(partial->bytes, span->data + span->len, partial->len);
    return partial->len;
}

bool log_cursor_next(struct log_cursor *cursor, uint64_t stop, bool final, struct log_piece *piece)
{
    cursor->owes_unfinished |= !final;
    while (cursor->read < stop) {
        uint64_t start = output_log_start(cursor->log);
        struct log_span span;

        if (cursor->read < start)
            return give_gap(cursor, min_of(start, stop), piece);
        if (!output_log_read(cursor->log, cursor->read, &span))
            return give_gap(cursor, min_of(cursor->read + span.len, stop), piece);
        if (cursor->next < cursor->read && span.stream != cursor->last)
            return give(cursor, (struct log_span){cursor->last, "", 0}, cursor->read, piece);

        span.len = (size_t)min_of(span.len, stop - cursor->read);
        cursor->read += span.len;
        cursor->last = span.stream;
        cursor->owes_unfinished = true;
        size_t held = cursor->whole_characters ? align(&cursor->partial[span.stream], &span) : 0;
        /* After a character that broke off, a cursor at `read - held` would give it again. */
        if (held && utf8_unfinished(span.data, span.len))
            held = 0;
        if (span.len)
            return give(cursor, span, cursor->read - held, piece);
    }
    return final && give_unfinished(cursor, piece);
}
