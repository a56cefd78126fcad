/*
 * A text of any length, cut down to its head and tail so that a result stays within 64 KiB as it is
 * sent. Escapes count, so how much fits depends on the bytes.
 */
#pragma once

#include "execd/base/buf.h"
#include "execd/base/util.h"

/* No more is ever shown of either end. What is left of 64 KiB holds the envelope and the notes. */
#define CLIP_END_BYTES (30 * KIB)

/* All zeros is an empty one. It keeps at most 3 * CLIP_END_BYTES between calls. */
struct clip {
    uint64_t start; /* the offset of the first byte in its source */
    struct buf kept;
    uint64_t skipped; /* after the first `head_len` bytes of `kept` */
    size_t head_len;
};

void clip_add(struct clip *clip, const char *data, size_t len);
/* That many bytes go by unseen. */
void clip_skip(struct clip *clip, uint64_t len);
/* The offset after the last byte. */
uint64_t clip_end(const struct clip *clip);
/* Gives back a last character that is not whole yet. */
void clip_drop_unfinished(struct clip *clip);
/*
 * Into an open text. A note at the cut gives `advice`; with `ranged`, the offsets of what is left
 * out follow that, as the arguments `offset` and `end`.
 */
void clip_write(const struct clip *clip, struct buf *out, const char *advice, bool ranged);
void clip_done(struct clip *clip);
