/*
 * echo PORT ROUNDS PATH: prints, for each round, the microseconds until a keystroke's echo comes
 * back from a bare relay between a socket and a terminal, and from the WebSocket at PATH. Both
 * terminals are raw and run cat.
 */
#include <poll.h>
#include <pty.h>

#include "probe.h"

_Noreturn static void relay(int peer)
{
    char bytes[4096];
    struct termios raw = {0};
    int master;

    cfmakeraw(&raw);
    if (forkpty(&master, NULL, &raw, NULL) == 0) {
        (void)execlp("cat", "cat", NULL);
        _exit(1);
    }
    for (struct pollfd ends[] = {{peer, POLLIN, 0}, {master, POLLIN, 0}}; poll(ends, 2, -1) > 0;) {
        int from = ends[0].revents ? 0 : 1;
        ssize_t got = read(ends[from].fd, bytes, sizeof bytes);
        if (got <= 0 || write(ends[!from].fd, bytes, (size_t)got) < 0)
            break;
    }
    _exit(0);
}

static int start_relay(void)
{
    struct sockaddr_in address = loopback(0);
    socklen_t size = sizeof address;
    int listener = listen_at(0);

    if (getsockname(listener, (struct sockaddr *)&address, &size) < 0)
        err(1, "listen");
    if (fork() == 0)
        relay(accept4(listener, NULL, NULL, SOCK_CLOEXEC));
    return dial(ntohs(address.sin_port));
}

/* Sends, and waits for an answer that ends in `end`. */
static double round_trip(int fd, const char *bytes, size_t len, char end)
{
    char answer[1024];
    double start = now_us();
    ssize_t got = write(fd, bytes, len);

    while (got > 0 && (got = read(fd, answer, sizeof answer)) > 0) {
        if (answer[got - 1] == end)
            return now_us() - start;
    }
    errx(1, "no answer");
}

int main(int argc, char **argv)
{
    static const char frame[] = "\x82\x81\0\0\0\0x";
    char request[1024];

    if (argc != 4)
        errx(2, "usage: echo PORT ROUNDS PATH");
    int bare = start_relay(), fd = dial(strtol(argv[1], NULL, 10));
    (void)snprintf(request, sizeof request,
                   "GET %s HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\n"
                   "Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
                   "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n",
                   argv[3]);
    (void)round_trip(fd, request, strlen(request), '\n');
    for (long round = strtol(argv[2], NULL, 10); round > 0; round--) {
        double floor = round_trip(bare, "x", 1, 'x');
        (void)printf("%.1f %.1f\n", floor, round_trip(fd, frame, sizeof frame - 1, 'x'));
    }
    return 0;
}
