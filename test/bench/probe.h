/* What the benchmark's C programs share. In C, because an interpreter's own time would flatter
 * ratios. */
#pragma once

#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static inline double now_us(void)
{
    struct timespec now;

    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static inline struct sockaddr_in loopback(long port)
{
    return (struct sockaddr_in){.sin_family = AF_INET,
                                .sin_port = htons((uint16_t)port),
                                .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

static inline int tcp_socket(void)
{
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), on = 1;

    if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) < 0)
        err(1, "socket");
    return fd;
}

static inline int dial(long port)
{
    struct sockaddr_in address = loopback(port);
    int fd = tcp_socket();

    if (connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        err(1, "connect");
    return fd;
}

static inline int listen_at(long port)
{
    struct sockaddr_in address = loopback(port);
    int fd = tcp_socket(), on = 1;

    if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) < 0 ||
        bind(fd, (struct sockaddr *)&address, sizeof address) < 0 || listen(fd, 1) < 0)
        err(1, "listen");
    return fd;
}

static inline void post(int fd, const char *path, const char *json)
{
    char request[4096];
    int len = snprintf(request, sizeof request,
                       "POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
                       "Content-Length: %zu\r\n\r\n%s",
                       path, strlen(json), json);

    if (len >= (int)sizeof request || write(fd, request, (size_t)len) != len)
        err(1, "send the request");
}

/* One read, ended by NUL. */
static inline size_t read_text(int fd, char *text, size_t size)
{
    ssize_t got = read(fd, text, size - 1);

    if (got <= 0)
        errx(1, "the reply is cut off");
    text[got] = '\0';
    return (size_t)got;
}
