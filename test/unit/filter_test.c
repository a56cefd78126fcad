/* Compiled filters, run here for every call: no process could try them all and live. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <string.h>

#include "../../src/confine/filter.h"
#include "unit.h"

#define CALL_COUNT 470

static uint32_t verdict(struct bytes program, uint32_t arch, int call)
{
    const struct seccomp_data data = {.nr = call, .arch = arch};
    const struct sock_filter *at = (const struct sock_filter *)program.data;
    uint32_t value = 0;

    for (; at->code != (BPF_RET | BPF_K); at++) {
        if (at->code == (BPF_LD | BPF_W | BPF_ABS))
            memcpy(&value, (const char *)&data + at->k, sizeof value);
        else if (at->code == (BPF_ALU | BPF_AND | BPF_K))
            value &= at->k;
        else if (at->code == (BPF_JMP | BPF_JA))
            at += at->k;
        else if (at->code == (BPF_JMP | BPF_JEQ | BPF_K))
            at += value == at->k ? at->jt : at->jf;
        else if (at->code == (BPF_JMP | BPF_JGT | BPF_K))
            at += value > at->k ? at->jt : at->jf;
        else if (at->code == (BPF_JMP | BPF_JGE | BPF_K))
            at += value >= at->k ? at->jt : at->jf;
        else
            fail_msg("unknown instruction %#x", at->code);
    }
    return at->k;
}

static struct bytes compile(struct filter_cache *cache, int parts,
                            const struct denied_calls *denied)
{
    struct bytes program;
    struct error err;

    assert_int_equal(filter_get(cache, parts, denied, &program, &err), 0);
    return program;
}

TEST(deny_lists_deny_exactly_their_calls)
{
    const uint32_t native = seccomp_arch_native();
    struct filter_cache cache = {0}, base_cache = {0};
    struct error err;
    uint64_t seed = 1;
    int foreign_only;

    assert_true(filter_find_call("s390_runtime_instr", &foreign_only));
    for (int round = 0; round < 60; round++) {
        int parts = 1 + round % 7;
        struct denied_calls denied = {0};
        struct bytes base = compile(&base_cache, parts, &denied);
        bool listed[CALL_COUNT] = {0};
        for (size_t count = random_below(&seed, round % 2 ? 8 : 900); count--;) {
            int call = (int)random_below(&seed, CALL_COUNT);
            listed[call] = true;
            assert_int_equal(denied_calls_add(&denied, call, &err), 0);
        }
        if (round % 3 == 0)
            assert_int_equal(denied_calls_add(&denied, foreign_only, &err), 0);

        struct bytes program = compile(&cache, parts, &denied);
        for (int call = 0; call < CALL_COUNT; call++) {
            uint32_t before = verdict(base, native, call);
            assert_int_equal(verdict(program, native, call),
                             listed[call] && before == SECCOMP_RET_ALLOW ? SCMP_ACT_ERRNO(EPERM)
                                                                         : before);
            assert_int_equal(verdict(program, ~native, call), SCMP_ACT_ERRNO(ENOSYS));
        }
        assert_int_equal(verdict(base, native, SCMP_SYS(read)), SECCOMP_RET_ALLOW);
        assert_int_equal(verdict(base, native, SCMP_SYS(io_uring_enter)), SCMP_ACT_ERRNO(EPERM));
    }
    filter_cache_done(&cache);
    filter_cache_done(&base_cache);
}

TEST(profile_in_use_is_compiled_once)
{
    struct filter_cache cache = {0};
    const struct denied_calls none = {0};
    const char *first = compile(&cache, FILTER_DEFAULT, &none).data;

    for (int call = 0; call < 3 * CACHED_FILTERS; call++) {
        const struct denied_calls one = {1, {call}};
        assert_ptr_not_equal(compile(&cache, FILTER_DEFAULT, &one).data, first);
        assert_ptr_equal(compile(&cache, FILTER_DEFAULT, &none).data, first);
    }
    filter_cache_done(&cache);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(deny_lists_deny_exactly_their_calls),
                                       cmocka_unit_test(profile_in_use_is_compiled_once)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
