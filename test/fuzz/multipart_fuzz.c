/*
 * Multipart bodies: any split gives the same parts, and any content that lacks the delimiter comes
 * back as it was sent.
 *
 * Input: two bytes for the splits, a line with the Content-Type, then the body.
 */
#include "execd/http/multipart.h"
#include "fuzz.h"

/* Adds "<name>content</>" for each part. Returns the last state, or -1 for a refusal. */
static int read_parts(const char *type, struct splitter splitter, struct buf *parts)
{
    struct multipart parser;
    struct multipart_event event;
    struct error err;
    bool inside = false;
    int result = 0;

    require(multipart_init(&parser, type, &err) == 0);
    for (struct bytes piece; result == 0 && splitter_next(&splitter, &piece);) {
        while (piece.len && (result = multipart_next(&parser, &piece, &event, &err)) == 0) {
            require(!event.kind || inside == (event.kind != MULTIPART_BEGIN));
            require(parser.header.len <= MULTIPART_MAX_HEADER_BYTES);
            if (event.kind == MULTIPART_BEGIN) {
                require(strlen(event.data.data) == event.data.len);
                buf_add_char(parts, '<');
                buf_add_string(parts, event.data.data);
                buf_add_char(parts, '>');
                inside = true;
            } else if (event.kind == MULTIPART_DATA) {
                buf_add(parts, event.data.data, event.data.len);
            } else if (event.kind == MULTIPART_END) {
                buf_add_string(parts, "</>");
                inside = false;
            }
        }
    }
    require(!inside || parser.state != MULTIPART_FINISHED);
    result = result < 0 ? -1 : (int)parser.state;
    splitter_done(&splitter);
    multipart_done(&parser);
    return result;
}

static void check_round_trip(const char *type, struct bytes delimiter, struct splitter splitter)
{
    struct bytes content = splitter.rest;
    scoped_buf struct buf body = {0};
    scoped_buf struct buf expected = {0};
    scoped_buf struct buf parts = {0};

    if (memmem(content.data, content.len, delimiter.data, delimiter.len))
        return;
    buf_add(&body, delimiter.data, delimiter.len);
    buf_add_string(&body, "\r\nContent-Disposition: form-data; name=\"file\"\r\n\r\n");
    buf_add(&body, content.data, content.len);
    buf_add(&body, delimiter.data, delimiter.len);
    buf_add_string(&body, "--");
    buf_add_string(&expected, "<file>");
    buf_add(&expected, content.data, content.len);
    buf_add_string(&expected, "</>");
    splitter.rest = bytes_of(&body);
    require(read_parts(type, splitter, &parts) == MULTIPART_FINISHED);
    require(bytes_equal(bytes_of(&parts), bytes_of(&expected)));
}

void fuzz_one(struct bytes input)
{
    scoped_arena struct arena arena = {0};
    struct splitter splitter = splitter_take(&input);
    const char *type = take_string(&arena, &input, '\n');
    scoped_buf struct buf body = {0};
    scoped_buf struct buf whole = {0};
    scoped_buf struct buf split = {0};
    struct multipart parser;
    struct error err;

    if (multipart_init(&parser, type, &err) < 0)
        return;
    take_stretched(&input, &body);
    splitter.rest = bytes_of(&body);
    require(read_parts(type, (struct splitter){.rest = splitter.rest}, &whole) ==
            read_parts(type, splitter, &split));
    require(bytes_equal(bytes_of(&whole), bytes_of(&split)));
    check_round_trip(type, (struct bytes){parser.delimiter, parser.delimiter_len}, splitter);
    multipart_done(&parser);
}
