/* Seeded properties of the output log and its readers, against plain buffers as the model. */
#include <string.h>

#include "execd/base/json_writer.h"
#include "execd/process/cursor.h"
#include "execd/process/excerpt.h"
#include "unit.h"

#define NO_DISK "/dev/null/none"

/* All that was written: the bytes, and the stream of each. */
struct model {
    struct buf bytes, streams;
};

static void model_done(struct model *model)
{
    buf_done(&model->bytes);
    buf_done(&model->streams);
}

static void write_random(struct output_log *log, struct model *model, uint64_t *seed, size_t most)
{
    /* Often valid UTF-8, and often broken in each way. */
    static const char alphabet[] = "a\xC3\xE6\xF0\x9F\x97\xA5\x80";
    enum stream stream = (enum stream)random_below(seed, STREAM_COUNT);
    size_t len = 1 + random_below(seed, most);

    for (size_t i = 0; i < len; i++) {
        buf_add_char(&model->bytes, alphabet[random_below(seed, sizeof alphabet - 1)]);
        buf_add_char(&model->streams, (char)stream);
    }
    output_log_append(log, stream, model->bytes.data + model->bytes.len - len, len);
    output_log_trim(log);
}

static void check_contents(struct output_log *log, const struct model *model)
{
    assert_int_equal(output_log_end(log), model->bytes.len);
    for (uint64_t at = output_log_start(log); at < output_log_end(log);) {
        struct log_span span;
        assert_true(output_log_read(log, at, &span));
        assert_memory_equal(span.data, model->bytes.data + at, span.len);
        assert_null(memchr(model->streams.data + at, !span.stream, span.len));
        at += span.len;
    }
}

TEST(logs_that_share_a_store_keep_their_own_ends)
{
    static const char *const dirs[] = {".", NO_DISK};
    static const size_t write_sizes[] = {3, 5000, 200000};

    for (uint64_t round = 0; round < 4; round++) {
        uint64_t seed = round, kept = 0;
        struct log_store *store = log_store_new(dirs[round % 2], 3 * MIB);
        struct output_log *logs[3];
        struct model models[3] = {0};

        for (size_t i = 0; i < 3; i++)
            logs[i] = output_log_new(store, 2 * MIB);
        for (int turn = 0; turn < 400; turn++) {
            size_t i = random_below(&seed, 3);
            write_random(logs[i], &models[i], &seed, write_sizes[random_below(&seed, 3)]);
            if (turn % 40 == 0)
                check_contents(logs[i], &models[i]);
        }
        for (size_t i = 0; i < 3; i++) {
            check_contents(logs[i], &models[i]);
            kept += output_log_end(logs[i]) - output_log_start(logs[i]);
            output_log_free(logs[i]);
            model_done(&models[i]);
        }
        assert_in_range(kept, 2 * MIB, 3 * MIB);
        assert_false(log_store_full(store));
        log_store_free(store);
    }
}

TEST(the_stream_index_counts_against_the_limit)
{
    struct log_store *store = log_store_new(".", 64 * MIB);
    struct output_log *log = output_log_new(store, MIB);
    struct model model = {0};
    uint64_t seed = 1;

    while (model.bytes.len < MIB)
        write_random(log, &model, &seed, 1);
    assert_in_range(output_log_end(log) - output_log_start(log), MIB / 5, MIB / 2);
    check_contents(log, &model);
    model_done(&model);
    output_log_free(log);
    log_store_free(store);
}

TEST(a_pin_beats_every_limit)
{
    struct log_store *store = log_store_new(NO_DISK, 1);
    struct output_log *log = output_log_new(store, 1);
    struct model model = {0};
    uint64_t seed = 1;

    output_log_pin(log, 7);
    while (model.bytes.len < 2 * MIB)
        write_random(log, &model, &seed, 100000);
    assert_int_equal(output_log_start(log), 7);
    assert_true(log_store_full(store));
    check_contents(log, &model);
    output_log_pin(log, LOG_NO_PIN);
    output_log_trim(log);
    assert_false(log_store_full(store));
    model_done(&model);
    output_log_free(log);
    log_store_free(store);
}

static void expect_text(const struct model *model, enum stream stream, struct buf *got)
{
    scoped_buf struct buf bytes = {0}, expected = {0};

    for (size_t i = 0; i < model->bytes.len; i++) {
        if (model->streams.data[i] == (char)stream)
            buf_add_char(&bytes, model->bytes.data[i]);
    }
    (void)json_escape(&expected, bytes.data, bytes.len);
    assert_string_equal(buf_string(got), buf_string(&expected));
}

TEST(resuming_anywhere_repeats_and_loses_nothing)
{
    for (uint64_t round = 0; round < 3000; round++) {
        uint64_t seed = round, next = 0;
        struct log_store *store = log_store_new(NO_DISK, MIB);
        struct output_log *log = output_log_new(store, MIB);
        struct buf texts[STREAM_COUNT] = {0};
        struct model model = {0};
        struct log_cursor cursor;
        struct log_piece piece;

        log_cursor_init(&cursor, log, 0, true);
        for (int left = 12; left >= 0; left--) {
            if (left)
                write_random(log, &model, &seed, round % 500 ? 3 : 30000);
            while (log_cursor_next(&cursor, output_log_end(log), !left, &piece)) {
                assert_false(piece.gap);
                assert_int_equal(piece.offset, next);
                next = piece.next;
                (void)json_escape(&texts[piece.span.stream], piece.span.data, piece.span.len);
                if (left && random_below(&seed, 2))
                    log_cursor_init(&cursor, log, next, true);
            }
        }
        assert_int_equal(next, output_log_end(log));
        for (int stream = 0; stream < STREAM_COUNT; stream++) {
            expect_text(&model, (enum stream)stream, &texts[stream]);
            buf_done(&texts[stream]);
        }
        model_done(&model);
        output_log_free(log);
        log_store_free(store);
    }
}

TEST(an_excerpt_is_half_head_and_half_tail)
{
    static char text[300000], part[3000];
    struct log_store *store = log_store_new(".", 64 * MIB);
    uint64_t seed = 1;

    for (size_t i = 0; i < sizeof text; i++)
        text[i] = (char)random_below(&seed, 256);
    for (int round = 0; round < 400; round++) {
        size_t scale = round % 2 ? 12 : sizeof text;
        size_t len = random_below(&seed, scale), limit = random_below(&seed, scale);
        size_t kept = min_of(len, limit), head = len > limit ? limit / 2 : len;
        scoped_buf struct buf got = {0};
        struct excerpt excerpt;

        excerpt_init(&excerpt, store, limit, false);
        for (size_t at = 0, size; at < len; at += size) {
            size = 1 + random_below(&seed, len - at);
            excerpt_add(&excerpt, text + at, size);
        }
        excerpt_finish(&excerpt);
        for (ssize_t size; (size = excerpt_read(&excerpt, part, sizeof part)) > 0;)
            buf_add(&got, part, (size_t)size);
        assert_int_equal(excerpt.cut, len > limit);
        assert_int_equal(got.len, kept);
        assert_memory_equal(buf_string(&got), text, head);
        assert_memory_equal(got.data + head, text + len - (kept - head), kept - head);
        excerpt_done(&excerpt);
    }
    log_store_free(store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(logs_that_share_a_store_keep_their_own_ends),
        cmocka_unit_test(the_stream_index_counts_against_the_limit),
        cmocka_unit_test(a_pin_beats_every_limit),
        cmocka_unit_test(resuming_anywhere_repeats_and_loses_nothing),
        cmocka_unit_test(an_excerpt_is_half_head_and_half_tail),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
