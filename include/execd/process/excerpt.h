/*
 * The head and the tail of one stream, within a limit. It copies them into logs of its own as they
 * pass, because the process's log may have dropped the head by the time the tail is known.
 */
#pragma once

#include "execd/process/log.h"

struct excerpt {
    struct log_store *store; /* borrowed */
    bool whole_characters;
    uint64_t max_bytes;
    uint64_t bytes; /* of the stream, kept or not */
    struct output_log *head, *tail;
    bool head_closed;
    bool broken; /* bytes were lost before the tail */
    /* From excerpt_finish on: */
    bool cut;
    uint64_t head_at, head_end, tail_at;
};

void excerpt_init(struct excerpt *excerpt, struct log_store *store, uint64_t max_bytes,
                  bool whole_characters);
void excerpt_done(struct excerpt *excerpt);
/* `data` must not lie in the excerpt's own store. */
void excerpt_add(struct excerpt *excerpt, const char *data, size_t len);
/* Bytes of the stream went by unseen: `len` of them, or 0 if that is not known. */
void excerpt_skip(struct excerpt *excerpt, uint64_t len);

/* Fixes what is kept, and sets `cut`. */
void excerpt_finish(struct excerpt *excerpt);
/* Whether the next read is of the head. */
bool excerpt_in_head(const struct excerpt *excerpt);
/*
 * Copies the next part and returns its length: 0 at the end, -1 if the disk failed. With whole
 * characters a part neither splits one nor spans the cut; without, only the last part is short.
 */
ssize_t excerpt_read(struct excerpt *excerpt, char *to, size_t size);
