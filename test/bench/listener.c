/* listener --listen 127.0.0.1:PORT: the least that a program can do to answer one request. */
#include "probe.h"

int main(int argc, char **argv)
{
    static const char reply[] = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n";
    const char *colon = argc == 3 ? strchr(argv[2], ':') : NULL;
    char request[1024];

    if (!colon)
        errx(2, "usage: listener --listen 127.0.0.1:PORT");
    int fd = accept4(listen_at(strtol(colon + 1, NULL, 10)), NULL, NULL, SOCK_CLOEXEC);
    (void)read_text(fd, request, sizeof request);
    if (write(fd, reply, sizeof reply - 1) < 0)
        err(1, "write");
    return pause();
}
