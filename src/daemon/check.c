#include "check.h"

#include <stdio.h>
#include <string.h>
#include <sys/time.h>

#include "execd/base/address.h"

#define TIMEOUT_SECONDS 3

static int ping(const char *where, struct error *err)
{
    static const char request[] =
        "GET /ping HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n";
    static const char expected[] = "HTTP/1.1 200 ";
    const struct timeval timeout = {TIMEOUT_SECONDS, 0};
    char reply[sizeof expected] = "";
    struct address address;

    /* Linux takes a wildcard address to mean this machine. */
    if (address_parse(where, &address, err) < 0)
        return -1;
    scoped_fd int fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) < 0 ||
        connect(fd, &address.any, address.len) < 0 ||
        send(fd, request, sizeof request - 1, MSG_NOSIGNAL) < 0 ||
        recv(fd, reply, sizeof reply - 1, MSG_WAITALL) < 0)
        return error_errno(err, errno == EAGAIN || errno == EINPROGRESS ? ETIMEDOUT : errno,
                           "no answer");
    if (strcmp(reply, expected) != 0)
        return error_set(err, ERROR_INTERNAL, "the answer to /ping is not 200");
    return 0;
}

int check_daemon(const struct options *options, struct error *err)
{
    char fallback[ADDRESS_TEXT_SIZE];

    (void)snprintf(fallback, sizeof fallback, "127.0.0.1:%u", (unsigned)options->port);
    const char *where = options->listen.count ? options->listen.items[0] : fallback;
    return ping(where, err) < 0 ? error_wrap(err, "check %s", where) : 0;
}
