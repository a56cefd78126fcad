# make check replays each target's corpus. scripts/fuzz links the same programs with libFuzzer,
# whose main then keeps the one in the library from being taken.
fuzz_targets = test/fuzz/env_fuzz test/fuzz/frames_fuzz test/fuzz/http_fuzz test/fuzz/json_fuzz \
	test/fuzz/multipart_fuzz test/fuzz/patterns_fuzz test/fuzz/proc_fuzz test/fuzz/url_fuzz

check_LIBRARIES = test/fuzz/libfuzz.a
test_fuzz_libfuzz_a_SOURCES = test/fuzz/fuzz.c test/fuzz/fuzz.h test/fuzz/json_reference.c \
	test/fuzz/json_reference.h test/fuzz/replay.c
fuzz_libraries = test/fuzz/libfuzz.a $(LDADD)

test_fuzz_env_fuzz_LDADD = $(fuzz_libraries)
test_fuzz_frames_fuzz_LDADD = $(fuzz_libraries)
test_fuzz_http_fuzz_LDADD = $(fuzz_libraries)
test_fuzz_json_fuzz_LDADD = $(fuzz_libraries)
test_fuzz_multipart_fuzz_LDADD = $(fuzz_libraries)
test_fuzz_patterns_fuzz_LDADD = $(fuzz_libraries)
test_fuzz_proc_fuzz_LDADD = $(fuzz_libraries)
test_fuzz_proc_fuzz_LDFLAGS = $(AM_LDFLAGS) \
	-Wl,--wrap=fd_read_text,--wrap=fd_read_file,--wrap=statfs
test_fuzz_url_fuzz_LDADD = $(fuzz_libraries)

if HAVE_CMOCKA
check_PROGRAMS += $(fuzz_targets)
TESTS += $(fuzz_targets)
endif

EXTRA_DIST += test/fuzz/corpus
