/* In place of libFuzzer: runs NAME_fuzz on each file of corpus/NAME, or on the files given. */
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>

#include "execd/base/fd.h"
#include "fuzz.h"

static int replay(char **paths)
{
    size_t count = 0;

    for (; paths[count]; count++) {
        scoped_buf struct buf text = {0};
        struct error err;
        /* First, so that a crash follows the name of its input. */
        (void)fprintf(stderr, "%s\n", paths[count]);
        if (!fd_read_file(AT_FDCWD, paths[count], MIB, &text, &err)) {
            (void)fprintf(stderr, "%s\n", err.message);
            return EXIT_FAILURE;
        }
        scoped_mem char *copy = copy_exactly(bytes_of(&text));
        fuzz_one((struct bytes){copy, text.len});
    }
    (void)fprintf(stderr, "[  PASSED  ] %zu input(s) of %s.\n", count,
                  program_invocation_short_name);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    const char *name = program_invocation_short_name;
    char pattern[PATH_MAX];
    glob_t corpus;

    if (argc > 1)
        return replay(argv + 1);
    (void)snprintf(pattern, sizeof pattern, SOURCE_DIR "/test/fuzz/corpus/%.*s/*",
                   (int)strcspn(name, "_"), name);
    if (glob(pattern, 0, NULL, &corpus) != 0) {
        (void)fprintf(stderr, "there is no corpus: %s\n", pattern);
        return EXIT_FAILURE;
    }
    int status = replay(corpus.gl_pathv);
    globfree(&corpus);
    return status;
}
