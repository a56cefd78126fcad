/*
 * The small parts of a request: ranges, paths, queries, hosts, base64 and lists in headers.
 *
 * Input: a byte for the check, then its text.
 */
#include <inttypes.h>
#include <stdio.h>

#include "../../src/api/proxy_head.h"
#include "execd/base/address.h"
#include "execd/base/codec.h"
#include "execd/http/range.h"
#include "fuzz.h"

/* A line with the header, then the bytes of the file's size. */
static void check_range(struct arena *arena, struct bytes input)
{
    const char *header = take_string(arena, &input, '\n');
    struct byte_range range, again;
    uint64_t size = 0;
    char plain[64];

    while (input.len)
        size = (size << 8 | take_byte(&input)) & INT64_MAX;
    if (!byte_range_parse(header, size, &range))
        return;
    require(range.length && range.start < size && range.length <= size - range.start);
    (void)snprintf(plain, sizeof plain, "bytes=%" PRIu64 "-%" PRIu64, range.start,
                   range.start + range.length - 1);
    require(byte_range_parse(plain, size, &again));
    require(again.start == range.start && again.length == range.length);
}

/* The captures, put back in their places, give the path. */
static void check_match(const char *pattern, const char *path)
{
    scoped_buf struct buf rebuilt = {0};
    struct url_captures captures;
    size_t used = 0;

    if (!url_match(pattern, path, &captures))
        return;
    while (*pattern) {
        bool rest = strcmp(pattern, "/{path}") == 0;
        if (!rest && *pattern != '{') {
            buf_add_char(&rebuilt, *pattern++);
            continue;
        }
        require(used < captures.count);
        struct bytes capture = captures.items[used++];
        require(rest || (capture.len && !memchr(capture.data, '/', capture.len)));
        buf_add(&rebuilt, capture.data, capture.len);
        pattern = strchr(pattern, '}') + 1;
    }
    require(used == captures.count && bytes_equal(bytes_of(&rebuilt), bytes_of_string(path)));
}

static void check_path(struct arena *arena, struct bytes input)
{
    const char *path = take_string(arena, &input, '\0');
    struct proxy_route route;
    struct error err;

    check_match("/v1/processes/{id}/stdin", path);
    check_match("/v1/files/{path}", path);
    check_match(PROXY_PATTERN, path);
    if (proxy_route_parse(path, &route, &err) > 0)
        require(route.port && route.prefix_len <= strlen(path) &&
                strchr("/", path[route.prefix_len]));
}

static void check_decoding(struct arena *arena, struct bytes raw, bool query)
{
    scoped_mem char *copy = copy_exactly(raw);
    scoped_buf struct buf encoded = {0};
    char *decoded, *again, escape[4];
    struct error err;
    size_t escapes = 0;

    if (url_decode(arena, (struct bytes){copy, raw.len}, query, &decoded, &err) < 0) {
        require(memchr(raw.data, '%', raw.len));
        return;
    }
    for (size_t i = 0; i < raw.len; i++)
        escapes += raw.data[i] == '%';
    /* No NUL has cut it short. */
    require(strlen(decoded) == raw.len - 2 * escapes);
    for (const char *at = decoded; *at; at++)
        buf_add(&encoded, escape, (size_t)snprintf(escape, sizeof escape, "%%%02x", (uint8_t)*at));
    require(url_decode(arena, bytes_of(&encoded), query, &again, &err) == 0);
    require(strcmp(decoded, again) == 0);
}

static void check_query(struct arena *arena, struct bytes input)
{
    const char *query = take_string(arena, &input, '\0');

    for (struct bytes name, value; url_next_parameter(&query, &name, &value);) {
        require(!memchr(name.data, '=', name.len) && !memchr(name.data, '&', name.len) &&
                !memchr(value.data, '&', value.len));
        check_decoding(arena, name, true);
        check_decoding(arena, value, false);
    }
}

/* Without a token, this is what keeps out a page whose own name resolves to this machine. */
static void check_host(struct arena *arena, struct bytes input)
{
    const char *host = take_string(arena, &input, '\0');

    if (!host_is_loopback(host))
        return;
    host += *host == '[';
    size_t name = strncasecmp(host, "localhost", 9) == 0 ? 9 + (host[9] == '.') : 0;
    if (name)
        require(strchr("]:", host[name]));
    else if (!strchr(host, ']'))
        require(strncmp(host, "127.", 4) == 0 && !host[strspn(host, "0123456789.:")]);
    else
        require(!host[strspn(host, "0123456789.:fF]")]);
}

static void check_base64(struct arena *arena, struct bytes input)
{
    scoped_buf struct buf encoded = {0};
    size_t len;

    base64_encode(&encoded, input.data, input.len);
    require(buf_string(&encoded) && base64_decode(encoded.data, encoded.data, &len));
    require(bytes_equal((struct bytes){encoded.data, len}, input));

    const char *text = take_string(arena, &input, '\0');
    scoped_mem char *out = copy_exactly(bytes_of_string(text));
    if (base64_decode(text, out, &len))
        require(len <= strlen(text) * 3 / 4);
}

/* Each line is the value of one more header of the same name. */
static void check_header_list(struct arena *arena, struct bytes input)
{
    scoped_buf struct buf head = {0};

    while (input.len) {
        buf_add(&head, "Name", sizeof "Name");
        buf_add_string(&head, take_string(arena, &input, '\n'));
        headers_end_text(&head);
    }
    scoped_mem char *copy = copy_exactly(bytes_of(&head));
    struct headers headers = {copy, copy + head.len};
    struct header_items items = {headers, .name = "name"};
    for (struct bytes item; header_items_next(&items, &item);) {
        require(item.len && !memchr(item.data, ',', item.len));
        require(!strchr(" \t", *item.data) && !strchr(" \t", item.data[item.len - 1]));
        require(headers_list(headers, "NAME", take_string(arena, &item, '\0')));
    }
}

void fuzz_one(struct bytes input)
{
    static void (*const checks[])(struct arena *, struct bytes) = {
        check_range, check_path, check_query, check_host, check_base64, check_header_list};
    scoped_arena struct arena arena = {0};
    size_t check = take_byte(&input) % COUNT_OF(checks);

    checks[check](&arena, input);
}
