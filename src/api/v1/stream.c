/* Output as it is written: NDJSON, server-sent events, or the bare bytes. */
#include <string.h>

#include "execd/base/clock.h"
#include "execd/base/codec.h"
#include "execd/base/json_writer.h"
#include "execd/process/cursor.h"
#include "internal.h"

struct stream_reply {
    struct follower follower;
    struct output_query query;
    bool announces_start, announced;
    bool until_exit;
    uint64_t end_at_first;
    uint64_t last_write_ms;
    struct log_cursor cursor;
};

static void add_piece(const struct stream_reply *stream, struct buf *out,
                      const struct log_piece *piece)
{
    const struct log_span *span = &piece->span;
    bool lossy = false;

    if (!piece->gap && stream->query.stream != FIELD_ABSENT && stream->query.stream != span->stream)
        return;
    if (stream->query.format == FORMAT_RAW) {
        buf_add(out, span->data, span->len);
        return;
    }
    event_open_as(out, stream->query.format, piece->gap ? "gap" : stream_names[span->stream],
                  piece->next);
    json_uint(out, "offset", piece->offset);
    json_uint(out, "next", piece->next);
    if (!piece->gap) {
        json_open(out, "text", '"');
        if (stream->query.encoding == ENCODING_BASE64)
            base64_encode(out, span->data, span->len);
        else
            lossy = json_escape(out, span->data, span->len);
        json_close(out, '"');
    }
    if (lossy)
        json_bool(out, "lossy", true);
    event_close_as(out, stream->query.format);
}

static void open_reply(struct stream_reply *stream)
{
    struct follower *follower = &stream->follower;

    call_start_stream(&follower->call, format_types[stream->query.format]);
    http_add_header(follower->call.request, "Execd-Process-Id", follower->record->id);
    if (stream->query.format == FORMAT_RAW) {
        /* Bare bytes cannot mark a gap, so a header says where they begin. */
        struct output_log *log = stream->cursor.log;
        log_cursor_init(&stream->cursor, log, max_of(stream->cursor.next, output_log_start(log)),
                        false);
        http_add_number(follower->call.request, "Execd-Offset", stream->cursor.next);
    }
}

static void announce_start(struct stream_reply *stream, struct buf *out)
{
    const struct follower *follower = &stream->follower;

    stream->announced = true;
    /* A run that is killed in the queue never starts. */
    if (stream->query.format == FORMAT_RAW || !follower->record->pid)
        return;
    event_open_as(out, stream->query.format, "start", NO_EVENT_ID);
    json_string(out, "id", follower->record->id);
    json_int(out, "pid", follower->record->pid);
    if (follower->joined)
        json_bool(out, "joined", true);
    event_close_as(out, stream->query.format);
}

static void end_reply(struct stream_reply *stream, struct buf *out)
{
    struct follower *follower = &stream->follower;

    if (stream->until_exit && stream->query.format != FORMAT_RAW) {
        event_open_as(out, stream->query.format, "exit", stream->cursor.next);
        record_write(out, follower->process);
        event_close_as(out, stream->query.format);
        process_mark_delivered(follower->process);
    }
    /* A raw reply to /v1/exec has no exit to deliver, but nobody is likely to come for it. */
    if (stream->announces_start)
        process_mark_delivered(follower->process);
    http_end(follower->call.request, out);
}

/* Fills a batch. Returns 1 if there may be more, 0 if not, -1 at a gap in bare bytes. */
static int fill(struct stream_reply *stream, struct buf *out, size_t *work, struct error *err)
{
    const struct follower *follower = &stream->follower;
    bool final = stream->until_exit && follower->record->state == PROCESS_EXITED;
    uint64_t stop =
        stream->until_exit ? follower_stop(follower, stream->end_at_first) : stream->end_at_first;
    struct log_piece piece;

    while (out->len < FOLLOWER_BATCH_BYTES && *work < FOLLOWER_TURN_BYTES) {
        if (!log_cursor_next(&stream->cursor, stop, final, &piece))
            return 0;
        if (piece.gap && stream->query.format == FORMAT_RAW)
            return error_set(err, ERROR_CONFLICT, "the output has outrun this reader");
        add_piece(stream, out, &piece);
        *work += piece.span.len + FOLLOWER_PIECE_COST;
    }
    return 1;
}

static bool ping_due(struct stream_reply *stream)
{
    return stream->query.format != FORMAT_RAW &&
           follower_due(&stream->follower, stream->last_write_ms + PING_MS);
}

/* 1 once the reply may go on, which for /v1/exec is as late as can be: until then it can be a 422.
 */
static int may_reply(struct stream_reply *stream, struct error *err)
{
    struct follower *follower = &stream->follower;
    bool committed = http_committed(follower->call.request);
    int started = follower_started(follower, err);

    if (started < 0 && committed && stream->query.format != FORMAT_RAW) {
        struct buf *out = call_buffer(&follower->call);
        event_open_as(out, stream->query.format, "error", NO_EVENT_ID);
        json_string(out, "code", error_name(err->code));
        json_string(out, "message", err->message);
        event_close_as(out, stream->query.format);
        http_write(follower->call.request, out);
    }
    if (started)
        return started;
    return committed || (follower->record->state == PROCESS_QUEUED &&
                         (!stream->announces_start || ping_due(stream)));
}

static int step(struct follower *follower, struct error *err)
{
    struct stream_reply *stream = container_of(follower, struct stream_reply, follower);
    struct http_request *request = follower->call.request;
    int more = may_reply(stream, err);

    for (size_t work = 0; more > 0 && follower_may_write(follower, work);) {
        struct buf *out = call_buffer(&follower->call);
        if (!http_committed(request))
            open_reply(stream);
        if (stream->announces_start && !stream->announced && !process_waiting(follower->record))
            announce_start(stream, out);
        /* Output can come before the keeper's word that the process has started. */
        more = stream->announces_start && !stream->announced ? 0 : fill(stream, out, &work, err);
        follower_advance(follower, stream->cursor.read);
        if (more == 0 && (!stream->until_exit || follower->record->state == PROCESS_EXITED)) {
            end_reply(stream, out);
            break;
        }
        if (!out->len && ping_due(stream)) {
            event_open_as(out, stream->query.format, "ping", NO_EVENT_ID);
            event_close_as(out, stream->query.format);
        }
        if (out->len)
            stream->last_write_ms = clock_now_ms();
        http_write(request, out);
        (void)ping_due(stream);
    }
    return more < 0 ? -1 : 0;
}

bool stream_accepts_sse(const struct call *call)
{
    const char *accept = http_header(call->request, "Accept");
    const char *sse = accept ? strcasestr(accept, format_types[FORMAT_SSE]) : NULL;
    const char *json = accept ? strcasestr(accept, "application/json") : NULL;

    if (!sse || (json && json < sse))
        return false;
    const char *quality = strcasestr(sse, "q=");
    return !quality || quality > sse + strcspn(sse, ",") || strtod(quality + 2, NULL) > 0;
}

/* An EventSource reconnects to the same URL, so the header overrides ?offset=. */
static int read_resume_point(const struct call *call, const struct process_spec *spec,
                             uint64_t *offset, struct error *err)
{
    const char *resume = http_header(call->request, "Last-Event-ID");

    if (!resume || !*resume)
        return 0;
    if (!decimal_parse(resume, offset))
        return error_invalid(err, "Last-Event-ID must be an offset");
    /* Resuming must never run the command a second time. */
    if (spec && !(spec->id && supervisor_find(call->api->supervisor, spec->id)))
        return error_set(err, ERROR_NOT_FOUND,
                         "Last-Event-ID resumes a named process, and there is none of this id");
    return 0;
}

int stream_serve(struct call *call, const struct process_spec *spec,
                 const struct output_query *query, struct error *err)
{
    static const struct follower_kind kind = {sizeof(struct stream_reply), .step = step};
    struct stream_reply *stream = follower_new(call, &kind, err);

    if (!stream)
        return -1;
    stream->query = *query;
    if (query->format == FIELD_ABSENT)
        stream->query.format = stream_accepts_sse(call) ? FORMAT_SSE : FORMAT_NDJSON;
    if (query->format == FORMAT_RAW && query->encoding == ENCODING_BASE64)
        return error_invalid(err, "format=raw is the bare bytes and takes no encoding");
    if (read_resume_point(call, spec, &stream->query.offset, err) < 0 ||
        reading_begin(&stream->follower, call, spec, stream->query.offset, err) < 0)
        return -1;

    struct output_log *log = process_log(stream->follower.process);
    stream->announces_start = spec != NULL;
    stream->until_exit = query->follow || stream->follower.record->state == PROCESS_EXITED;
    stream->end_at_first = output_log_end(log);
    stream->last_write_ms = clock_now_ms();
    log_cursor_init(&stream->cursor, log, stream->query.offset,
                    query->format != FORMAT_RAW && query->encoding == ENCODING_TEXT);
    follower_step(&stream->follower);
    return 0;
}

struct get_output {
    struct output_query output;
};

static const struct field output_fields[] = {
    OFFSET_FIELD(struct get_output),
    FIELD("follow", BOOL, struct get_output, output.follow),
    STREAM_FIELDS(struct get_output),
    ENCODING_FIELD(struct get_output),
    {0},
};

static int handle_output(struct call *call, const void *args, struct error *err)
{
    return stream_serve(call, NULL, &((const struct get_output *)args)->output, err);
}

const struct route route_output = {"GET", "/v1/processes/{id}/output", handle_output,
                                   sizeof(struct get_output), .query = output_fields};
