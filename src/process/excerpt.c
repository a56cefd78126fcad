#include "execd/process/excerpt.h"

#include <string.h>

/* What a head and a tail each keep however full others have made the store. */
#define ASSURED_BYTES (32 * KIB)

static uint64_t end_of(const struct output_log *log)
{
    return log ? output_log_end(log) : 0;
}

void excerpt_init(struct excerpt *excerpt, struct log_store *store, uint64_t max_bytes,
                  bool whole_characters)
{
    *excerpt = (struct excerpt){
        .store = store, .max_bytes = max_bytes, .whole_characters = whole_characters};
}

void excerpt_done(struct excerpt *excerpt)
{
    output_log_free(excerpt->head);
    output_log_free(excerpt->tail);
    excerpt->head = excerpt->tail = NULL;
}

/* Returns how much it took. */
static size_t add_to_head(struct excerpt *excerpt, const char *data, size_t len)
{
    uint64_t room = excerpt->max_bytes / 2 - end_of(excerpt->head);

    if (excerpt->head_closed)
        return 0;
    if (!excerpt->head)
        excerpt->head = output_log_new(excerpt->store, excerpt->max_bytes);
    /* Heads are pinned, so nothing but this check bounds them all together. */
    if (!excerpt->head)
        room = 0;
    else if (log_store_full(excerpt->store))
        room = min_of(room, ASSURED_BYTES - min_of(ASSURED_BYTES, end_of(excerpt->head)));
    excerpt->head_closed = room < len;
    len = (size_t)min_of(len, room);
    if (len) {
        output_log_pin(excerpt->head, 0);
        output_log_append(excerpt->head, STREAM_STDOUT, data, len);
        output_log_trim(excerpt->head);
    }
    return len;
}

void excerpt_add(struct excerpt *excerpt, const char *data, size_t len)
{
    size_t taken = add_to_head(excerpt, data, len);
    uint64_t tail_limit = excerpt->max_bytes - end_of(excerpt->head);

    excerpt->bytes += len;
    if (taken == len)
        return;
    if (!excerpt->tail)
        excerpt->tail = output_log_new(excerpt->store, tail_limit);
    if (!excerpt->tail) {
        excerpt->broken = true;
        return;
    }
    output_log_append(excerpt->tail, STREAM_STDOUT, data + taken, len - taken);
    uint64_t end = end_of(excerpt->tail);
    output_log_pin(excerpt->tail, end - min_of(end, min_of(ASSURED_BYTES, tail_limit)));
    output_log_trim(excerpt->tail);
}

void excerpt_skip(struct excerpt *excerpt, uint64_t len)
{
    excerpt->bytes += len;
    excerpt->head_closed = excerpt->broken = true;
    output_log_free(excerpt->tail);
    excerpt->tail = NULL;
}

/* Gives up the parts of the characters that the cut went through. */
static void align_cut(struct excerpt *excerpt)
{
    struct log_span span;

    if (excerpt->head_end)
        excerpt->head_end -= output_log_position(excerpt->head, excerpt->head_end).partial[0].len;
    for (int skipped = 0; skipped < 3 && excerpt->tail_at < end_of(excerpt->tail); skipped++) {
        if (!output_log_read(excerpt->tail, excerpt->tail_at, &span) ||
            !utf8_is_continuation(span.data[0]))
            break;
        excerpt->tail_at++;
    }
}

void excerpt_finish(struct excerpt *excerpt)
{
    excerpt->head_end = end_of(excerpt->head);
    if (excerpt->tail) {
        excerpt->tail_at = output_log_start(excerpt->tail);
        output_log_pin(excerpt->tail, excerpt->tail_at);
    }
    excerpt->cut = excerpt->broken || excerpt->tail_at > 0;
    if (excerpt->cut && excerpt->whole_characters)
        align_cut(excerpt);
}

bool excerpt_in_head(const struct excerpt *excerpt)
{
    return excerpt->head_at < excerpt->head_end;
}

static bool copy_out(struct output_log *log, uint64_t from, char *to, size_t len)
{
    for (size_t at = 0; at < len;) {
        struct log_span span;
        if (from + at < output_log_start(log) || !output_log_read(log, from + at, &span))
            return false;
        span.len = min_of(span.len, len - at);
        memcpy(to + at, span.data, span.len);
        at += span.len;
    }
    return true;
}

ssize_t excerpt_read(struct excerpt *excerpt, char *to, size_t size)
{
    size_t from_head = (size_t)min_of(size, excerpt->head_end - excerpt->head_at);
    size_t from_tail = (size_t)min_of(size - from_head, end_of(excerpt->tail) - excerpt->tail_at);

    if (from_head && excerpt->cut && excerpt->whole_characters)
        from_tail = 0;
    if (!copy_out(excerpt->head, excerpt->head_at, to, from_head) ||
        !copy_out(excerpt->tail, excerpt->tail_at, to + from_head, from_tail))
        return -1;

    size_t len = from_head + from_tail;
    if (excerpt->whole_characters && len == size)
        len -= utf8_unfinished(to, len);
    from_head = min_of(from_head, len);
    excerpt->head_at += from_head;
    excerpt->tail_at += len - from_head;
    return (ssize_t)len;
}
