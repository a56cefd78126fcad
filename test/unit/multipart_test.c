/* Valid bodies give the same parts wherever they are split. */
#include <stdio.h>
#include <string.h>

#include "execd/http/multipart.h"
#include "unit.h"

static const char *const types[] = {"multipart/form-data; boundary=--b-b",
                                    "Multipart/Form-Data; charset=utf-8; BOUNDARY=\"--b-b\""};
static const char *const headers[] = {
    "Content-Disposition: form-data; name=\"%s\"\r\n",
    "content-type: a/b; name=no\r\ncontent-disposition:form-data;name=%s; filename*=utf-8''x\r\n",
    "Content-Disposition: form-data; filename=\"a; name=\\\"no\"; name=\"%s\"\r\nX: y\r\n",
};
/* Much of the way to a delimiter, but never all. */
static const char *const scraps[] = {"\r",         "\n",       "\r\n",     "\r\n--",
                                     "\r\n----b-", "x----b-b", "\r\n\r\n", "y"};

/* The body, and what the parser must make of it. */
static void make_body(uint64_t *seed, struct buf *body, struct buf *expected)
{
    char line[200];

    buf_add_string(body, random_below(seed, 2) ? "preamble\r\n" : "");
    for (size_t parts = random_below(seed, 4); parts--;) {
        const char *name = random_below(seed, 2) ? "file" : "metadata";
        const char *header = headers[random_below(seed, COUNT_OF(headers))];
        const char *hole = strstr(header, "%s");
        (void)snprintf(line, sizeof line, "----b-b%s\r\n%.*s%s%s\r\n",
                       random_below(seed, 3) ? "" : " \t", (int)(hole - header), header, name,
                       hole + 2);
        buf_add_string(body, line);
        (void)snprintf(line, sizeof line, "<%s>", name);
        buf_add_string(expected, line);
        for (size_t count = random_below(seed, 8); count--;) {
            const char *scrap = scraps[random_below(seed, COUNT_OF(scraps))];
            size_t len = strlen(scrap) + !random_below(seed, 9); /* with its NUL */
            buf_add(body, scrap, len);
            buf_add(expected, scrap, len);
        }
        buf_add_string(body, "\r\n");
        buf_add_string(expected, "</>");
    }
    buf_add_string(body,
                   random_below(seed, 2) ? "----b-b--" : "----b-b--\r\nepilogue\r\n----b-b\r\n");
}

/* From a copy of just that size, so that ASan sees any look beyond it. */
static void feed(struct multipart *parser, const char *data, size_t len, struct buf *seen)
{
    scoped_buf struct buf copy = {malloc(max_of(len, 1)), .cap = len};
    struct multipart_event event;
    struct error err;

    buf_add(&copy, data, len);

    for (struct bytes input = {copy.data, len}; input.len;) {
        assert_int_equal(multipart_next(parser, &input, &event, &err), 0);
        buf_add_string(seen, event.kind == MULTIPART_BEGIN ? "<"
                             : event.kind == MULTIPART_END ? "</"
                                                           : "");
        if (event.kind == MULTIPART_BEGIN || event.kind == MULTIPART_DATA)
            buf_add(seen, event.data.data, event.data.len);
        buf_add(seen, ">", event.kind == MULTIPART_BEGIN || event.kind == MULTIPART_END);
    }
}

/* The first piece has `first` bytes, and all others `rest`. */
static void check_split(const struct buf *body, const struct buf *expected, size_t first,
                        size_t rest)
{
    scoped_buf struct buf seen = {0};
    struct multipart parser;
    struct error err;

    assert_int_equal(multipart_init(&parser, types[first % COUNT_OF(types)], &err), 0);
    feed(&parser, body->data, first, &seen);
    for (size_t at = first; at < body->len; at += rest)
        feed(&parser, body->data + at, min_of(rest, body->len - at), &seen);
    assert_int_equal(parser.state, MULTIPART_FINISHED);
    assert_int_equal(seen.len, expected->len);
    assert_memory_equal(buf_string(&seen), expected->data, seen.len);
    multipart_done(&parser);
}

TEST(every_split_gives_the_same_parts)
{
    uint64_t seed = 1;

    for (int round = 0; round < 300; round++) {
        scoped_buf struct buf body = {0};
        scoped_buf struct buf expected = {0};
        make_body(&seed, &body, &expected);
        for (size_t first = 0; first <= body.len; first++) {
            check_split(&body, &expected, first, body.len);
            check_split(&body, &expected, first, 1 + first % 12);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_split_gives_the_same_parts)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
