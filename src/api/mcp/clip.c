#include "clip.h"

#include <inttypes.h>
#include <string.h>

#include "execd/base/json_writer.h"
#include "execd/base/utf8.h"
#include "internal.h"

/* A cut moves this far to fall between two lines. */
#define LINE_SLACK_BYTES (4 * KIB)

/* Drops the bytes between the head and the last `tail_len`. */
static void keep_tail(struct clip *clip, size_t tail_len)
{
    struct buf *kept = &clip->kept;

    if (!clip->skipped)
        clip->head_len = min_of(kept->len, CLIP_END_BYTES);
    if (tail_len)
        memmove(kept->data + clip->head_len, kept->data + kept->len - tail_len, tail_len);
    clip->skipped += kept->len - clip->head_len - tail_len;
    kept->len = clip->head_len + tail_len;
}

void clip_add(struct clip *clip, const char *data, size_t len)
{
    buf_add(&clip->kept, data, len);
    if (clip->kept.len > 3 * CLIP_END_BYTES)
        keep_tail(clip, CLIP_END_BYTES);
}

void clip_skip(struct clip *clip, uint64_t len)
{
    if (!clip->kept.len) {
        clip->start += len;
        return;
    }
    keep_tail(clip, 0);
    clip->skipped += len;
}

uint64_t clip_end(const struct clip *clip)
{
    return clip->start + clip->kept.len + clip->skipped;
}

void clip_drop_unfinished(struct clip *clip)
{
    size_t from = clip->skipped ? clip->head_len : 0;

    if (clip->kept.len)
        clip->kept.len -= utf8_unfinished(clip->kept.data + from, clip->kept.len - from);
}

/* The length of the first character, and in `*sent` what json_escape makes of it. */
static size_t measure(const char *text, size_t len, size_t *sent)
{
    uint32_t c = (unsigned char)*text;
    enum utf8_kind kind;
    size_t size = utf8_next(text, len, &kind);

    if (size > 1)
        (void)utf8_decode(text, len, &c);
    if (kind != UTF8_VALID)
        *sent = sizeof UTF8_REPLACEMENT - 1;
    else if (c == '\n' || c == '\r' || c == '\t' || c == '"' || c == '\\')
        *sent = 2;
    else
        *sent = c < 0x20 || c == 0x85 || c == 0x2028 || c == 0x2029 ? 6 : size;
    return size;
}

/* The length of the longest start that takes at most `*room`, which is reduced by that. */
static size_t fit(const char *text, size_t len, size_t *room)
{
    size_t at = 0;

    while (at < len) {
        size_t sent, size = measure(text + at, len - at, &sent);
        if (sent > *room)
            break;
        *room -= sent;
        at += size;
    }
    return at;
}

static size_t fit_head(const char *text, size_t len)
{
    size_t room = CLIP_END_BYTES;

    len = fit(text, len - utf8_unfinished(text, len), &room);
    size_t slack = min_of(len, LINE_SLACK_BYTES);
    const char *newline = memrchr(text + len - slack, '\n', slack);
    return newline ? (size_t)(newline - text) + 1 : len;
}

/* Returns where the tail starts. */
static const char *fit_tail(const char *text, const char *end)
{
    size_t room = SIZE_MAX;

    text = end - min_of((size_t)(end - text), CLIP_END_BYTES);
    for (int i = 0; i < 3 && text < end && utf8_is_continuation(*text); i++)
        text++;
    (void)fit(text, (size_t)(end - text), &room);
    for (size_t total = SIZE_MAX - room, sent; total > CLIP_END_BYTES; total -= sent)
        text += measure(text, (size_t)(end - text), &sent);
    const char *newline = memchr(text, '\n', min_of((size_t)(end - text) / 2, LINE_SLACK_BYTES));
    return newline ? newline + 1 : text;
}

void clip_write(const struct clip *clip, struct buf *out, const char *advice, bool ranged)
{
    const char *text = clip->kept.data;
    size_t len = clip->kept.len, room = 2 * CLIP_END_BYTES;
    bool lossy;

    out->failed |= clip->kept.failed;
    if (!clip->skipped && fit(text, len, &room) == len) {
        lossy = json_escape(out, text, len);
    } else {
        size_t head_len = fit_head(text, clip->skipped ? clip->head_len : len);
        const char *tail = fit_tail(text + (clip->skipped ? clip->head_len : head_len), text + len);
        size_t tail_len = (size_t)(text + len - tail);
        uint64_t from = clip->start + head_len, to = clip_end(clip) - tail_len;

        lossy = json_escape(out, text, head_len);
        if (ranged)
            text_note(out, "%" PRIu64 " bytes left out; %s offset=%" PRIu64 " end=%" PRIu64,
                      to - from, advice, from, to);
        else
            text_note(out, "%" PRIu64 " bytes left out; %s", to - from, advice);
        buf_add_string(out, "\\n");
        lossy |= json_escape(out, tail, tail_len);
    }
    if (lossy)
        text_note(out, "bytes that are not UTF-8 are shown as U+FFFD");
}

void clip_done(struct clip *clip)
{
    buf_done(&clip->kept);
}
