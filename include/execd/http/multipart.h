/* multipart/form-data, taken in pieces of any size. It holds only a part's header. */
#pragma once

#include "execd/base/buf.h"
#include "execd/base/error.h"
#include "execd/base/util.h"

#define MULTIPART_MAX_HEADER_BYTES (32 * KIB)
/* RFC 2046 allows 70. */
#define MULTIPART_MAX_BOUNDARY_BYTES 200

struct multipart_event {
    enum multipart_kind {
        MULTIPART_NOTHING,
        MULTIPART_BEGIN, /* `data` is the part's name, and ends in NUL */
        MULTIPART_DATA,
        MULTIPART_END,
    } kind;
    struct bytes data; /* lasts as long as the input, and until the next call */
};

/* All zeros is safe for multipart_done. */
struct multipart {
    enum multipart_state {
        MULTIPART_PREAMBLE,
        MULTIPART_AFTER_BOUNDARY,
        MULTIPART_CLOSING,
        MULTIPART_HEADER,
        MULTIPART_BODY,
        MULTIPART_FINISHED, /* the last boundary has come; the rest is ignored */
    } state;
    bool in_part; /* until its boundary has proved to be one */
    char delimiter[MULTIPART_MAX_BOUNDARY_BYTES + 5];
    size_t delimiter_len;
    size_t held; /* bytes of the delimiter that the input so far has ended in */
    struct buf header;
};

/* `content_type` may be NULL, which fails. */
int multipart_init(struct multipart *parser, const char *content_type, struct error *err);
/* Takes from the front of `*input`, which must not be empty, up to the next event. */
int multipart_next(struct multipart *parser, struct bytes *input, struct multipart_event *event,
                   struct error *err);
void multipart_done(struct multipart *parser);
