/*
 * latency PORT ROUNDS SPEC: prints, for each round, the microseconds of a bare spawn of
 * `bash -c true` and of the spec through /v1/exec. They alternate, so both see the same machine.
 */
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "probe.h"

static void spawn_bare(void)
{
    char *argv[] = {"bash", "-c", "true", NULL};
    int status;
    pid_t pid;

    if (posix_spawn(&pid, "/bin/bash", NULL, NULL, argv, environ) != 0 ||
        waitpid(pid, &status, 0) < 0 || status != 0)
        errx(1, "bash -c true failed");
}

static void call_daemon(int fd, const char *request)
{
    char reply[8192];
    size_t len = 0;

    if (write(fd, request, strlen(request)) < 0)
        err(1, "write");
    do {
        ssize_t got = read(fd, reply + len, sizeof reply - 1 - len);
        if (got <= 0)
            errx(1, "the reply is cut off");
        len += (size_t)got;
        reply[len] = '\0';
    } while (!strstr(reply, "}\n"));
    if (!strstr(reply, "\"success\":true"))
        errx(1, "unexpected reply: %s", reply);
}

int main(int argc, char **argv)
{
    char request[4096];

    if (argc != 4)
        errx(2, "usage: latency PORT ROUNDS SPEC");
    (void)snprintf(request, sizeof request,
                   "POST /v1/exec HTTP/1.1\r\nHost: localhost\r\nContent-Length: %zu\r\n\r\n%s",
                   strlen(argv[3]), argv[3]);
    int fd = dial(strtol(argv[1], NULL, 10));

    for (long round = strtol(argv[2], NULL, 10); round > 0; round--) {
        double start = now_us();
        spawn_bare();
        double middle = now_us();
        call_daemon(fd, request);
        (void)printf("%.1f %.1f\n", middle - start, now_us() - middle);
    }
    return 0;
}
