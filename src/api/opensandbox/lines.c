#include "lines.h"

#include <string.h>

#include "events.h"
#include "execd/base/json_writer.h"

void lines_init(struct lines *lines, struct output_log *log, struct log_store *scratch,
                enum line_rule rule)
{
    *lines = (struct lines){.log = log, .scratch = scratch, .rule = rule};
}

void lines_done(struct lines *lines)
{
    buf_done(&lines->head);
    output_log_free(lines->sending);
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        output_log_free(lines->unfinished[stream]);
}

static bool keep(struct lines *lines, enum stream stream, const char *data, size_t len)
{
    struct output_log **line = &lines->unfinished[stream];

    if (!*line && !(*line = output_log_new(lines->scratch, MAX_LINE_BYTES)))
        return false;
    output_log_pin(*line, 0);
    output_log_append(*line, stream, data, len);
    output_log_trim(*line);
    /* Without memory a log drops what it has. */
    return output_log_start(*line) == 0;
}

static void begin_sending(struct lines *lines, enum stream stream, struct buf *out)
{
    lines->sending = lines->unfinished[stream];
    lines->unfinished[stream] = NULL;
    log_cursor_init(&lines->cursor, lines->sending, 0, true);
    event_open_text(out, stream_names[stream]);
}

static bool send_more(struct lines *lines, struct buf *out)
{
    struct log_piece piece;

    if (log_cursor_next(&lines->cursor, output_log_end(lines->sending), true, &piece)) {
        (void)json_escape(out, piece.span.data, piece.span.len);
        return !piece.gap;
    }
    event_close_text(out, "", 0);
    output_log_free(lines->sending);
    lines->sending = NULL;
    return true;
}

/* How many more bytes the unfinished line takes before it is cut: never half a character. */
static size_t room_in_line(const struct lines *lines, const struct log_span *span)
{
    struct output_log *line = lines->unfinished[span->stream];
    uint64_t held = line ? output_log_end(line) : 0;
    /* Unfinished lines are pinned, so nothing but this check bounds them all together. */
    uint64_t limit = log_store_full(lines->scratch) ? LOG_BLOCK_BYTES : MAX_LINE_BYTES;
    size_t room = held < limit ? (size_t)(limit - held) : 0;

    if (room >= span->len)
        return room;
    struct utf8_partial partial = {0};
    if (line)
        partial = output_log_position(line, held).partial[span->stream];
    utf8_track(&partial, span->data, room);
    while (room < span->len && partial.len && utf8_is_continuation(span->data[room]))
        utf8_track(&partial, span->data + room++, 1);
    return room;
}

static size_t line_length(const char *data, size_t len)
{
    const uint64_t ones = UINT64_MAX / 255;
    size_t at = 0;

    /* Skips eight bytes at a time while none of them is as low as a line end. */
    for (uint64_t word; len - at >= sizeof word; at += sizeof word) {
        memcpy(&word, data + at, sizeof word);
        if ((word - ones * ('\r' + 1)) & ~word & ones * 0x80)
            break;
    }
    while (at < len && data[at] != '\n' && data[at] != '\r')
        at++;
    return at;
}

/* Takes the span up to its first line end, and moves it on. */
static bool take_line(struct lines *lines, struct log_span *span, struct buf *out)
{
    enum stream stream = span->stream;
    const char *data = span->data;
    bool only_lf = lines->rule == LINES_STRIP_LF;

    /* Under that rule a CR is held back until the next byte shows that it ends no line. */
    if (only_lf && lines->after_cr[stream] && data[0] != '\n' && !keep(lines, stream, "\r", 1))
        return false;
    size_t len = line_length(data, span->len);
    size_t room = room_in_line(lines, span);
    bool cut = len > room;
    bool ended = !cut && len < span->len;
    len = min_of(len, room);
    size_t taken = len + ended, shown = lines->rule == LINES_KEEP ? taken : len;
    bool rest_of_crlf = lines->rule == LINES_STRIP && lines->after_cr[stream] && data[0] == '\n';

    lines->after_cr[stream] = ended && data[len] == '\r';
    ended &= !(only_lf && lines->after_cr[stream]);
    lines->offset += taken;
    span->data += taken;
    span->len -= taken;
    if (rest_of_crlf || (only_lf && !shown && !lines->unfinished[stream]))
        return true;
    if (ended && !lines->unfinished[stream]) {
        buf_add(out, lines->head.data, lines->head.len);
        event_close_text(out, shown ? data : "\n", shown ? shown : 1);
        return true;
    }
    if (!keep(lines, stream, data, shown))
        return false;
    if (ended || cut)
        begin_sending(lines, stream, out);
    return true;
}

static bool take_span(struct lines *lines, uint64_t stop, struct buf *out, size_t size)
{
    struct log_span span;

    if (lines->offset < output_log_start(lines->log) ||
        !output_log_read(lines->log, lines->offset, &span))
        return false;
    span.len = (size_t)min_of(span.len, stop - lines->offset);
    lines->head.len = 0;
    event_open_text(&lines->head, stream_names[span.stream]);
    if (lines->head.failed)
        return false;
    while (span.len && !lines->sending && out->len < size) {
        if (!take_line(lines, &span, out))
            return false;
    }
    return true;
}

int lines_fill(struct lines *lines, uint64_t stop, bool final, struct buf *out, size_t size)
{
    bool intact = true;

    while (intact && out->len < size && !out->failed) {
        if (lines->sending)
            intact = send_more(lines, out);
        else if (lines->offset < stop)
            intact = take_span(lines, stop, out, size);
        else if (final && lines->unfinished[STREAM_STDOUT])
            begin_sending(lines, STREAM_STDOUT, out);
        else if (final && lines->unfinished[STREAM_STDERR])
            begin_sending(lines, STREAM_STDERR, out);
        else
            return 0;
    }
    return intact ? 1 : -1;
}
