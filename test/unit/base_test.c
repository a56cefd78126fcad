#include <errno.h>
#include <string.h>

#include "execd/base/codec.h"
#include "execd/base/env.h"
#include "execd/base/json_parser.h"
#include "execd/base/json_writer.h"
#include "execd/base/utf8.h"
#include "execd/http/url.h"
#include "unit.h"

TEST(utf8_knows_the_edges_of_each_range)
{
    static const struct {
        const char *text;
        enum utf8_kind kind;
        size_t len;
    } cases[] = {
        {"\x7F", UTF8_VALID, 1},
        {"\xC1\xBF", UTF8_INVALID, 1},
        {"\xC2\x80", UTF8_VALID, 2},
        {"\xE0\x9F\xBF", UTF8_INVALID, 1},
        {"\xED\x9F\xBF", UTF8_VALID, 3},
        {"\xED\xA0\x80", UTF8_INVALID, 1},
        {"\xF0\x8F\xBF\xBF", UTF8_INVALID, 1},
        {"\xF4\x8F\xBF\xBF", UTF8_VALID, 4},
        {"\xF4\x90\x80\x80", UTF8_INVALID, 1},
        {"\xF0\x9F\x98!", UTF8_INVALID, 3},
        {"\xF0\x9F\x98", UTF8_CUT_SHORT, 3},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        enum utf8_kind kind;
        assert_int_equal(utf8_next(cases[i].text, strlen(cases[i].text), &kind), cases[i].len);
        assert_int_equal(kind, cases[i].kind);
    }
}

TEST(written_strings_parse_back)
{
    static const struct bytes parts[] = {
        {"a", 1},
        {"plain text of some length", 25},
        {"\"", 1},
        {"\\", 1},
        {"\0", 1},
        {"\n", 1},
        {"\x1F", 1},
        {"\\u0000", 6},
        {"\xC2\x85", 2},
        {"\xE2\x80\xA8", 3},
        {"\xF0\x9F\x98\x80", 4},
    };
    uint64_t seed = 1;

    for (int round = 0; round < 500; round++) {
        scoped_buf struct buf text = {0}, json = {0};
        scoped_json cJSON *root = NULL;
        struct error err;

        for (size_t n = 1 + random_below(&seed, round % 50 ? 20 : 9000); n; n--) {
            struct bytes part = parts[random_below(&seed, COUNT_OF(parts))];
            buf_add(&text, part.data, part.len);
        }
        json_open(&json, NULL, '"');
        assert_false(json_escape(&json, text.data, text.len));
        json_close(&json, '"');
        assert_int_equal(json_parse(json.data, json.len, &root, &err), 0);
        assert_int_equal(json_restore_nuls(root->valuestring), text.len);
        assert_memory_equal(root->valuestring, text.data, text.len);
    }
}

TEST(writer_places_commas_and_keeps_numbers_exact)
{
    scoped_buf struct buf out = {0};

    json_open(&out, NULL, '{');
    json_string(&out, "a", "{ ");
    json_open(&out, "b", '[');
    json_uint(&out, NULL, UINT64_MAX);
    json_int(&out, NULL, -1);
    json_close(&out, ']');
    json_time(&out, "c", 951782400007);
    json_close(&out, '}');
    assert_string_equal(buf_string(&out), "{\"a\":\"{ \",\"b\":[18446744073709551615,-1],"
                                          "\"c\":\"2000-02-29T00:00:00.007Z\"}");
}

static int parse_copy(const char *text, size_t len)
{
    /* An exact fit, so that ASan sees any read past the end. */
    scoped_mem char *copy = malloc(len);
    scoped_json cJSON *root = NULL;
    struct error err;

    memcpy(copy, text, len);
    return json_parse(copy, len, &root, &err);
}

TEST(parser_refuses_what_cjson_lets_through)
{
    static const char *const refused[] = {
        "0644",
        "1.",
        "-",
        "\"\t\"",
        "\"\\u12g4\"",
        "\"\\udc00\"",
        "\"\xC0\x80\"",
        "{}{}",
        "\x01{}",
        "]][[",
        "[{\"a\":{\"k\":1,\"\\u006b\":2}}]",
    };
    static const char whole[] = "{\"a\":[-0.5e+1,\"\\ud83d\\ude00\\u0000\xC3\xA9\"],\"A\":null}";
    char deep[2 * (JSON_MAX_DEPTH + 1)];

    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_int_equal(parse_copy(refused[i], strlen(refused[i])), -1);
    for (size_t len = 1; len < sizeof whole; len++)
        assert_int_equal(parse_copy(whole, len), len == sizeof whole - 1 ? 0 : -1);
    memset(deep, '[', sizeof deep / 2);
    memset(deep + sizeof deep / 2, ']', sizeof deep / 2);
    assert_int_equal(parse_copy(deep, sizeof deep), -1);
    assert_int_equal(parse_copy(deep + 1, sizeof deep - 2), 0);
}

TEST(base64_round_trips_and_takes_common_spellings)
{
    static const char *const refused[] = {"a", "YQ=", "YQ===", "YQ==YQ==", "Y Q", "===="};
    char data[40], decoded[64];
    uint64_t seed = 2;
    size_t len;

    for (size_t size = 0; size < sizeof data; size++) {
        scoped_buf struct buf text = {0};
        data[size] = (char)random_below(&seed, 256);
        base64_encode(&text, data, size);
        assert_true(base64_decode(buf_string(&text), decoded, &len));
        assert_int_equal(len, size);
        assert_memory_equal(decoded, data, size);
    }
    assert_true(base64_decode("-_8\r\n", decoded, &len));
    assert_int_equal(len, 2);
    assert_memory_equal(decoded, "\xFB\xFF", 2);
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_false(base64_decode(refused[i], decoded, &len));
}

TEST(decimals_do_not_wrap)
{
    uint64_t value;

    assert_true(decimal_parse("18446744073709551615", &value));
    assert_true(value == UINT64_MAX);
    assert_false(decimal_parse("18446744073709551616", &value));
    assert_false(decimal_parse("+1", &value));
    assert_false(decimal_parse("", &value));
}

TEST(later_layers_of_an_environment_win)
{
    const char *lower[] = {"B=1", "AB=1", "A=1", "GONE=1"}, *upper[] = {"A=x=y", "GONE"};
    struct strings layers[] = {{lower, COUNT_OF(lower)}, {upper, COUNT_OF(upper)}}, merged;
    scoped_arena struct arena arena = {0};
    struct error err;

    assert_int_equal(env_merge(&arena, layers, 2, &merged, &err), 0);
    assert_int_equal(merged.count, 3);
    assert_string_equal(env_get(merged, "A"), "x=y");
    assert_string_equal(env_get(merged, "AB"), "1");
    assert_null(env_get(merged, "GONE"));
    assert_null(merged.items[3]);
}

TEST(long_context_leaves_the_cause)
{
    struct error err;

    assert_int_equal(error_errno(&err, ENOENT, "open %2000s", "x"), -1);
    assert_int_equal(err.code, ERROR_NOT_FOUND);
    assert_non_null(strstr(err.message, strerror(ENOENT)));
}

TEST(patterns_capture_whole_segments)
{
    struct url_captures captures;

    assert_true(url_match("/a/{id}/b", "/a/x%2Fy/b", &captures));
    assert_int_equal(captures.items[0].len, 5);
    assert_false(url_match("/a/{id}/b", "/a//b", &captures));
    assert_false(url_match("/a/{id}", "/a/x/", &captures));
    assert_false(url_match("/a/{id}/b", "/a/x", &captures));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(utf8_knows_the_edges_of_each_range),
        cmocka_unit_test(written_strings_parse_back),
        cmocka_unit_test(writer_places_commas_and_keeps_numbers_exact),
        cmocka_unit_test(parser_refuses_what_cjson_lets_through),
        cmocka_unit_test(base64_round_trips_and_takes_common_spellings),
        cmocka_unit_test(decimals_do_not_wrap),
        cmocka_unit_test(later_layers_of_an_environment_win),
        cmocka_unit_test(long_context_leaves_the_cause),
        cmocka_unit_test(patterns_capture_whole_segments),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
