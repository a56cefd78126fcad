/*
 * latency PORT PATH SPEC ROUNDS CLIENTS: prints, for each round, the microseconds per command of
 * bare spawns of `bash -c true`, and of the spec through PATH. They alternate, so both see the same
 * machine. A lone client runs one command a round.
 */
#include <spawn.h>
#include <sys/wait.h>

#include "probe.h"

#define COMMANDS_PER_CLIENT 50

struct client {
    long port;
    const char *path, *spec;
    int fd;
};

static void await_success(pid_t pid)
{
    int status;

    if (waitpid(pid, &status, 0) < 0 || status != 0)
        errx(1, "a child failed");
}

static void spawn_bare(struct client *client)
{
    char *argv[] = {"bash", "-c", "true", NULL};
    pid_t pid;
    (void)client;

    if (posix_spawn(&pid, "/bin/bash", NULL, NULL, argv, environ) != 0)
        errx(1, "cannot start bash");
    await_success(pid);
}

static void call_daemon(struct client *client)
{
    bool native = strncmp(client->path, "/v1/", 4) == 0;
    char reply[8192] = "";

    if (client->fd < 0)
        client->fd = dial(client->port);
    post(client->fd, client->path, client->spec);
    for (size_t len = 0; !strstr(reply, native ? "}\n" : "execution_complete");)
        len += read_text(client->fd, reply + len, sizeof reply - len);
    if (native && !strstr(reply, "\"success\":true"))
        errx(1, "unexpected reply: %s", reply);
    /* A peer may linger after its last event, which is not to be counted. */
    if (!native) {
        (void)close(client->fd);
        client->fd = -1;
    }
}

static double time_round(void (*run)(struct client *client), struct client *client, long clients)
{
    double start = now_us();

    if (clients == 1) {
        run(client);
        return now_us() - start;
    }
    for (long i = 0; i < clients; i++) {
        if (fork() != 0)
            continue;
        for (int count = 0; count < COMMANDS_PER_CLIENT; count++)
            run(client);
        _exit(0);
    }
    for (long i = 0; i < clients; i++)
        await_success(-1);
    return (now_us() - start) / (double)clients / COMMANDS_PER_CLIENT;
}

int main(int argc, char **argv)
{
    if (argc != 6)
        errx(2, "usage: latency PORT PATH SPEC ROUNDS CLIENTS");
    struct client client = {strtol(argv[1], NULL, 10), argv[2], argv[3], -1};
    long clients = strtol(argv[5], NULL, 10);

    for (long round = strtol(argv[4], NULL, 10); round > 0; round--) {
        double floor = time_round(spawn_bare, &client, clients);
        (void)printf("%.1f %.1f\n", floor, time_round(call_daemon, &client, clients));
    }
    return 0;
}
