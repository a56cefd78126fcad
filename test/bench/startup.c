/*
 * startup PORT FLOOR DAEMON ROUNDS: prints, for each round, the microseconds from the start of each
 * program to its answer to /ping.
 */
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#include "probe.h"

#define PATIENCE_US 5e6

static double first_answer(char *program, long port)
{
    static const char request[] = "GET /ping HTTP/1.1\r\nHost: localhost\r\n\r\n";
    struct sockaddr_in address = loopback(port);
    char text[1024], *argv[] = {program, "--listen", text, NULL};
    posix_spawn_file_actions_t quiet;
    int fd = tcp_socket();
    pid_t pid;

    (void)snprintf(text, sizeof text, "127.0.0.1:%ld", port);
    (void)posix_spawn_file_actions_init(&quiet);
    (void)posix_spawn_file_actions_addopen(&quiet, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    double start = now_us();
    if (posix_spawn(&pid, program, &quiet, NULL, argv, environ) != 0)
        errx(1, "cannot start %s", program);
    while (connect(fd, (struct sockaddr *)&address, sizeof address) < 0) {
        if (now_us() - start > PATIENCE_US)
            err(1, "connect to %s", program);
        (void)sched_yield();
    }
    if (write(fd, request, sizeof request - 1) < 0 || !read_text(fd, text, sizeof text) ||
        !strstr(text, " 200 "))
        errx(1, "%s did not answer", program);
    double elapsed = now_us() - start;
    (void)close(fd);
    (void)kill(pid, SIGKILL);
    (void)waitpid(pid, NULL, 0);
    (void)posix_spawn_file_actions_destroy(&quiet);
    return elapsed;
}

int main(int argc, char **argv)
{
    if (argc != 5)
        errx(2, "usage: startup PORT FLOOR DAEMON ROUNDS");
    long port = strtol(argv[1], NULL, 10);

    for (long round = strtol(argv[4], NULL, 10); round > 0; round--) {
        double floor = first_answer(argv[2], port);
        (void)printf("%.1f %.1f\n", floor, first_answer(argv[3], port));
    }
    return 0;
}
