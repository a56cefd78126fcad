/* The result: a record with the head and tail of each stream, sent in parts if it is large. */
#include "execd/base/clock.h"
#include "execd/base/codec.h"
#include "execd/base/json_writer.h"
#include "execd/process/cursor.h"
#include "execd/process/excerpt.h"
#include "internal.h"

/* A multiple of 3, so that the parts' base64 joins up. */
#define PART_BYTES (48 * KIB)

struct result {
    struct follower follower;
    bool base64;
    uint64_t deadline_ms, end_at_first;
    struct log_cursor cursor;
    bool counted_from_start; /* so each stream's share of a gap can be worked out */
    uint64_t gap_bytes;
    struct excerpt excerpts[STREAM_COUNT];

    bool replying;
    int sending; /* the stream whose string is open */
    uint64_t head_bytes;
    bool lossy;
};

static void note_gap(struct result *result, const struct log_piece *gap)
{
    struct output_log *log = result->cursor.log;
    struct log_position after = {0};
    bool located = gap->next >= output_log_start(log);

    result->gap_bytes += gap->next - gap->offset;
    result->counted_from_start &= located;
    if (located)
        after = output_log_position(log, gap->next);
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        struct excerpt *excerpt = &result->excerpts[stream];
        /* The cursor will still deliver the start of a character that it holds. */
        uint64_t known = excerpt->bytes + result->cursor.partial[stream].len;
        if (located && !after.bytes[stream])
            continue;
        if (!result->counted_from_start)
            excerpt_skip(excerpt, 0);
        else if (after.bytes[stream] > known)
            excerpt_skip(excerpt, after.bytes[stream] - known);
    }
}

/* Returns whether it has caught up. */
static bool collect(struct result *result)
{
    struct follower *follower = &result->follower;
    uint64_t stop = follower_stop(follower, result->end_at_first);
    bool final = follower->record->state == PROCESS_EXITED;
    bool more = true;
    struct log_piece piece;

    for (size_t work = 0; more && follower_may_write(follower, work);) {
        more = log_cursor_next(&result->cursor, stop, final, &piece);
        if (more && piece.gap)
            note_gap(result, &piece);
        else if (more)
            excerpt_add(&result->excerpts[piece.span.stream], piece.span.data, piece.span.len);
        work += more ? piece.span.len + FOLLOWER_PIECE_COST : 0;
    }
    follower_advance(follower, result->cursor.read);
    return !more;
}

static void open_reply(struct result *result, struct buf *out)
{
    struct follower *follower = &result->follower;
    struct excerpt *excerpts = result->excerpts;

    follower_advance(follower, LOG_NO_PIN);
    excerpt_finish(&excerpts[STREAM_STDOUT]);
    excerpt_finish(&excerpts[STREAM_STDERR]);
    http_start(follower->call.request, 200, "application/json");
    http_add_header(follower->call.request, "Execd-Process-Id", follower->record->id);

    json_open(out, NULL, '{');
    record_write(out, follower->process);
    if (follower->joined)
        json_bool(out, "joined", true);
    json_uint(out, "stdout_bytes", excerpts[STREAM_STDOUT].bytes);
    json_uint(out, "stderr_bytes", excerpts[STREAM_STDERR].bytes);
    json_bool(out, "truncated", excerpts[STREAM_STDOUT].cut || excerpts[STREAM_STDERR].cut);
    if (result->gap_bytes)
        json_uint(out, "gap_bytes", result->gap_bytes);
    json_uint(out, "next", result->cursor.next);
    json_open(out, "stdout", '"');
    if (follower->record->state == PROCESS_EXITED)
        process_mark_delivered(follower->process);
    result->replying = true;
}

/* The text's length once U+FFFD stands for what is invalid. */
static uint64_t length_as_sent(const char *text, size_t len)
{
    uint64_t sent = 0;

    for (size_t at = 0, size; at < len; at += size) {
        enum utf8_kind kind;
        size = utf8_next(text + at, len - at, &kind);
        sent += kind == UTF8_VALID ? size : sizeof UTF8_REPLACEMENT - 1;
    }
    return sent;
}

static void close_stream(struct result *result, struct buf *out)
{
    static const char *const head_keys[] = {"stdout_head_bytes", "stderr_head_bytes"};
    const struct excerpt *excerpt = &result->excerpts[result->sending];

    json_close(out, '"');
    if (excerpt->cut)
        json_uint(out, head_keys[result->sending],
                  result->base64 ? excerpt->head_end : result->head_bytes);
    result->head_bytes = 0;
    if (++result->sending < STREAM_COUNT) {
        json_open(out, "stderr", '"');
        return;
    }
    if (result->lossy)
        json_bool(out, "lossy", true);
    buf_add_string(out, "}\n");
}

static int add_part(struct result *result, struct buf *out, struct error *err)
{
    static char part[PART_BYTES];
    struct excerpt *excerpt = &result->excerpts[result->sending];
    bool before_cut = excerpt->cut && excerpt_in_head(excerpt);
    ssize_t got = excerpt_read(excerpt, part, sizeof part);

    if (got < 0)
        return error_set(err, ERROR_INTERNAL, "the spilled output cannot be read back");
    size_t len = (size_t)got;
    if (!len) {
        close_stream(result, out);
    } else if (result->base64) {
        base64_encode(out, part, len);
    } else {
        bool lossy = json_escape(out, part, len);
        result->lossy |= lossy;
        if (before_cut)
            result->head_bytes += lossy ? length_as_sent(part, len) : len;
    }
    return 0;
}

static int step(struct follower *follower, struct error *err)
{
    struct result *result = container_of(follower, struct result, follower);
    struct buf *out = call_buffer(&follower->call);

    if (!result->replying) {
        int started = follower_started(follower, err);
        if (started <= 0 && follower->record->state != PROCESS_QUEUED)
            return started;
        /* The record is written in the step that caught up, so it agrees with `next`. */
        if (!collect(result) ||
            (follower->record->state != PROCESS_EXITED &&
             !(follower_due(follower, result->deadline_ms) && follower_measured(follower))))
            return 0;
        open_reply(result, out);
    }
    for (size_t work = 0; follower_may_write(follower, work); out = call_buffer(&follower->call)) {
        do {
            if (add_part(result, out, err) < 0)
                return -1;
        } while (result->sending < STREAM_COUNT && out->len < FOLLOWER_BATCH_BYTES);
        work += out->len;
        (result->sending < STREAM_COUNT ? http_write : http_end)(follower->call.request, out);
    }
    return 0;
}

static void done(struct follower *follower)
{
    struct result *result = container_of(follower, struct result, follower);

    for (int stream = 0; stream < STREAM_COUNT; stream++)
        excerpt_done(&result->excerpts[stream]);
}

int result_serve(struct call *call, const struct process_spec *spec,
                 const struct output_query *query, struct error *err)
{
    static const struct follower_kind kind = {sizeof(struct result), .step = step, .done = done};
    struct result *result = follower_new(call, &kind, err);

    if (!result || reading_begin(&result->follower, call, spec, query->offset, err) < 0)
        return -1;
    struct output_log *log = process_log(result->follower.process);
    uint64_t limit =
        query->max_output_bytes == FIELD_ABSENT ? DEFAULT_OUTPUT_BYTES : query->max_output_bytes;
    result->base64 = query->encoding == ENCODING_BASE64;
    result->deadline_ms =
        query->wait_ms == FIELD_ABSENT ? CLOCK_NEVER : clock_now_ms() + query->wait_ms;
    result->end_at_first = output_log_end(log);
    result->counted_from_start = query->offset == 0;
    log_cursor_init(&result->cursor, log, query->offset, !result->base64);
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        excerpt_init(&result->excerpts[stream], supervisor_scratch(call->api->supervisor), limit,
                     !result->base64);
    follower_step(&result->follower);
    return 0;
}

struct get_result {
    struct output_query output;
};

static const struct field result_query[] = {
    OFFSET_FIELD(struct get_result),
    RESULT_FIELDS(struct get_result, 0),
    ENCODING_FIELD(struct get_result),
    {0},
};

static int handle_result(struct call *call, const void *args, struct error *err)
{
    return result_serve(call, NULL, &((const struct get_result *)args)->output, err);
}

const struct route route_result = {"GET", "/v1/processes/{id}/result", handle_result,
                                   sizeof(struct get_result), .query = result_query};
