#include "execd/confine/oom_score.h"

#include <fcntl.h>
#include <stdio.h>

#include "execd/base/util.h"

#define SCORE_MAX 1000

int oom_score_read(const struct oom_score *score)
{
    char text[16] = "";

    return pread(score->fd, text, sizeof text - 1, 0) > 0 ? (int)strtol(text, NULL, 10) : 0;
}

void oom_score_open(struct oom_score *score)
{
    score->fd = open("/proc/self/oom_score_adj", O_RDWR | O_CLOEXEC);
    score->original = oom_score_read(score);
}

void oom_score_raise(const struct oom_score *score, int raise)
{
    char text[16];
    int len = snprintf(text, sizeof text, "%d", min_of(score->original + raise, SCORE_MAX));

    (void)!pwrite(score->fd, text, (size_t)len, 0);
}
