/*
 * delay PORT PATH FIFO ROUNDS: prints, for each round, the microseconds from a command's write to
 * its reader: through the FIFO, and through its stdout and the stream at PATH. The command is this
 * program too, as: delay FIFO ROUNDS
 */
#include <fcntl.h>

#include "probe.h"

/* Long enough for every reader to be asleep again. */
#define PAUSE_US 2000

static void write_times(const char *fifo, long rounds)
{
    int fd = open(fifo, O_WRONLY | O_CLOEXEC);

    for (long turn = 0; turn < 2 * rounds; turn++) {
        (void)usleep(PAUSE_US);
        if (dprintf(turn % 2 ? STDOUT_FILENO : fd, "@%.1f\n", now_us()) < 0)
            err(1, "write");
    }
}

/* Zero if it came together with others: the reader had been held up, and says so for the first. */
static double read_time(int fd, long *ahead)
{
    static char text[1 << 20];
    const char *mark;

    if (*ahead) {
        --*ahead;
        return 0;
    }
    do
        (void)read_text(fd, text, sizeof text);
    while (!(mark = strchr(text, '@')));
    double delay = now_us() - strtod(mark + 1, NULL);
    while ((mark = strchr(mark + 1, '@')))
        ++*ahead;
    return delay;
}

int main(int argc, char **argv)
{
    char spec[2048];
    long ahead[2] = {0};

    if (argc == 3) {
        write_times(argv[1], strtol(argv[2], NULL, 10));
        return 0;
    }
    if (argc != 5)
        errx(2, "usage: delay PORT PATH FIFO ROUNDS");
    int fd = dial(strtol(argv[1], NULL, 10));
    (void)snprintf(spec, sizeof spec, "{\"command\":\"'%s' '%s' %s\"}", argv[0], argv[3], argv[4]);
    post(fd, argv[2], spec);
    int fifo = open(argv[3], O_RDONLY | O_CLOEXEC);
    for (long round = strtol(argv[4], NULL, 10); round > 0; round--) {
        double floor = read_time(fifo, &ahead[0]), figure = read_time(fd, &ahead[1]);
        if (floor > 0 && figure > 0)
            (void)printf("%.1f %.1f\n", floor, figure);
    }
    return 0;
}
