#include "wire.h"

#include <string.h>
#include <sys/socket.h>

union control {
    struct cmsghdr header;
    char space[CMSG_SPACE(PIPE_COUNT * sizeof(int))];
};

int wire_send(int socket, const void *message, size_t size, const int *fds, size_t count)
{
    struct iovec part = {(void *)message, size};
    struct msghdr packet = {.msg_iov = &part, .msg_iovlen = 1};
    union control control = {.space = {0}};
    size_t sent_fds = 0;

    while (sent_fds < count && fds[sent_fds] >= 0)
        sent_fds++;
    if (sent_fds) {
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        control.header.cmsg_len = CMSG_LEN(sent_fds * sizeof(int));
        memcpy(control.space + CMSG_LEN(0), fds, sent_fds * sizeof(int));
        packet.msg_control = control.space;
        packet.msg_controllen = CMSG_SPACE(sent_fds * sizeof(int));
    }
    return sendmsg(socket, &packet, MSG_NOSIGNAL) < 0 ? -1 : 0;
}

int wire_receive(int socket, void *message, size_t size, int fds[PIPE_COUNT])
{
    struct iovec part = {message, size};
    union control control = {.space = {0}};
    struct msghdr packet = {.msg_iov = &part,
                            .msg_iovlen = 1,
                            .msg_control = control.space,
                            .msg_controllen = CMSG_LEN(PIPE_COUNT * sizeof(int))};

    for (size_t i = 0; i < PIPE_COUNT; i++)
        fds[i] = -1;
    ssize_t got = recvmsg(socket, &packet, MSG_CMSG_CLOEXEC);
    /* A peer that died with messages unread says so once, ahead of what it had sent. */
    if (got < 0 && errno == ECONNRESET)
        got = recvmsg(socket, &packet, MSG_CMSG_CLOEXEC);
    if (got <= 0)
        return (int)got;
    if (packet.msg_controllen >= CMSG_LEN(0) && control.header.cmsg_type == SCM_RIGHTS)
        memcpy(fds, control.space + CMSG_LEN(0), control.header.cmsg_len - CMSG_LEN(0));
    return 1;
}

void wire_close_fds(int fds[PIPE_COUNT])
{
    for (size_t i = 0; i < PIPE_COUNT; i++)
        close_fd(&fds[i]);
}
