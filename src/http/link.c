#include "execd/http/link.h"

#include <assert.h>
#include <event2/event.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/ioctl.h>

#include "execd/base/buf.h"
#include "execd/base/clock.h"

#define READ_BYTES (128 * KIB)
#define MAX_PARTS 4
/* A listener whose queue is full ignores a connection rather than refusing it. */
#define CONNECT_TIMEOUT_MS 10000

struct link {
    int fd;
    struct address address;
    struct event *readable, *writable;
    const struct link_handler *handler;
    void *arg;
    bool connected, paused, ended, broken, shut;
    bool unwatched; /* there was no room to watch its input, which therefore ends */
    int errnum; /* a failed write takes the socket's error, which the last read must still report */
    struct buf out;
    size_t sent;
};

static void watch_input(struct link *link)
{
    if (!link->connected || link->paused || link->ended) {
        (void)event_del(link->readable);
    } else if (event_add(link->readable, NULL) < 0) {
        link->unwatched = true;
        event_active(link->readable, EV_READ, 0);
    }
}

static void end(struct link *link, const char *doing, int errnum)
{
    char text[ADDRESS_TEXT_SIZE];
    struct error err;

    link->ended = true;
    watch_input(link);
    if (errnum)
        error_record_errno(&err, errnum, "%s %s", doing, address_format(&link->address, text));
    link->handler->on_end(link->arg, errnum ? &err : NULL);
}

static void on_readable(int fd, short what, void *arg)
{
    static char chunk[READ_BYTES];
    struct link *link = arg;
    (void)what;

    if (link->unwatched) {
        end(link, "wait for", ENOMEM);
        return;
    }
    ssize_t got = recv(fd, chunk, sizeof chunk, 0);
    if (got > 0) {
        link->handler->on_data(link->arg, chunk, (size_t)got);
    } else if (got == 0) {
        end(link, "read from", link->errnum);
    } else if (errno != EAGAIN && errno != EINTR) {
        end(link, "read from", errno);
    }
}

static void break_off(struct link *link, int errnum)
{
    /* EPIPE says that the peer had closed in good order before it refused more. */
    link->errnum = errnum == EPIPE ? 0 : errnum;
    link->broken = true;
    link->sent = 0;
    buf_done(&link->out);
    /* The peer knows nothing of our shortage, and would wait for the rest. */
    if (errnum == ENOMEM || errnum == ENOBUFS)
        (void)shutdown(link->fd, SHUT_RDWR);
}

static void await_room(struct link *link)
{
    if (event_add(link->writable, NULL) < 0) {
        break_off(link, ENOMEM);
        event_active(link->writable, EV_WRITE, 0);
    }
}

/* Returns how much the kernel took. */
static size_t transmit(struct link *link, const struct bytes *parts, size_t count)
{
    struct iovec vector[MAX_PARTS];
    struct msghdr message = {.msg_iov = vector, .msg_iovlen = count};

    assert(count <= MAX_PARTS);
    for (size_t i = 0; i < count; i++)
        vector[i] = (struct iovec){(void *)parts[i].data, parts[i].len};
    ssize_t wrote = sendmsg(link->fd, &message, MSG_NOSIGNAL);
    if (wrote < 0 && errno != EAGAIN && errno != EINTR)
        break_off(link, errno);
    return wrote > 0 ? (size_t)wrote : 0;
}

void link_write(struct link *link, const struct bytes *parts, size_t count)
{
    size_t taken = link_writable(link) && !link->broken ? transmit(link, parts, count) : 0;

    for (size_t i = 0; i < count && !link->broken; i++) {
        size_t skip = min_of(taken, parts[i].len);
        if (skip < parts[i].len)
            buf_add(&link->out, parts[i].data + skip, parts[i].len - skip);
        taken -= skip;
    }
    /* A stream with a hole in it must not go on. */
    if (link->out.failed)
        break_off(link, ENOMEM);
    if (link->out.len && link->connected)
        await_room(link);
}

/* A closed port can be the very one that the kernel picks to dial from. */
static bool has_dialled_itself(const struct link *link)
{
    struct address own = {.len = sizeof own.local};

    return getsockname(link->fd, &own.any, &own.len) == 0 && address_port(&own) &&
           memcmp(&own, &link->address, link->address.len) == 0;
}

static void on_writable(int fd, short what, void *arg)
{
    struct link *link = arg;
    int errnum = what & EV_TIMEOUT ? ETIMEDOUT : link->errnum;
    socklen_t size = sizeof errnum;

    if (!link->connected) {
        if (errnum || getsockopt(fd, SOL_SOCKET, SO_ERROR, &errnum, &size) < 0 || errnum) {
            end(link, "connect to", errnum ? errnum : errno);
            return;
        }
        if (has_dialled_itself(link)) {
            end(link, "connect to", ECONNREFUSED);
            return;
        }
        link->connected = true;
        watch_input(link);
    }
    if (link->out.len) {
        struct bytes rest = {link->out.data + link->sent, link->out.len - link->sent};
        size_t taken = transmit(link, &rest, 1);
        if ((link->sent += taken) < link->out.len) {
            await_room(link);
            return;
        }
    }
    link->sent = 0;
    buf_done(&link->out);
    if (link->shut)
        (void)shutdown(fd, SHUT_WR);
    link->handler->on_writable(link->arg);
}

int link_dial(struct event_base *base, const struct address *address,
              const struct link_handler *handler, void *arg, struct link **made, struct error *err)
{
    scoped_fd int fd =
        socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    int on = 1;

    if (fd < 0)
        return error_errno(err, errno, "make a socket");
    struct link *link = malloc(sizeof *link);
    if (!link)
        return error_no_memory(err);
    *link = (struct link){.fd = move_fd(&fd), .address = *address, .handler = handler, .arg = arg};
    link->readable = event_new(base, link->fd, EV_READ | EV_PERSIST, on_readable, link);
    link->writable = event_new(base, link->fd, EV_WRITE, on_writable, link);
    if (!link->readable || !link->writable) {
        link_free(link);
        return error_no_memory(err);
    }
    (void)setsockopt(link->fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    /* A refusal is reported from the loop, whether it comes at once or later. */
    if (connect(link->fd, &address->any, address->len) < 0 && errno != EINPROGRESS)
        link->errnum = errno;
    else if (event_await(link->writable, CONNECT_TIMEOUT_MS) < 0)
        link->errnum = ENOMEM;
    if (link->errnum)
        event_active(link->writable, EV_WRITE, 0);
    *made = link;
    return 0;
}

void link_hand_over(struct link *link, const struct link_handler *handler, void *arg)
{
    link->handler = handler;
    link->arg = arg;
    link_pause(link, false);
}

void link_free(struct link *link)
{
    if (!link)
        return;
    event_drop(&link->readable);
    event_drop(&link->writable);
    close_fd(&link->fd);
    buf_done(&link->out);
    free(link);
}

bool link_connected(const struct link *link)
{
    return link->connected;
}

bool link_writable(const struct link *link)
{
    return link->connected && !link->out.len;
}

size_t link_unsent(const struct link *link)
{
    int unsent = 0;

    (void)ioctl(link->fd, SIOCOUTQ, &unsent);
    return (size_t)unsent;
}

bool link_broken(const struct link *link)
{
    return link->broken;
}

void link_shut(struct link *link)
{
    if (!link->shut && link_writable(link))
        (void)shutdown(link->fd, SHUT_WR);
    link->shut = true;
}

void link_pause(struct link *link, bool paused)
{
    link->paused = paused;
    watch_input(link);
}

void link_acknowledge(const struct link *link)
{
    int on = 1;

    (void)setsockopt(link->fd, IPPROTO_TCP, TCP_QUICKACK, &on, sizeof on);
}

bool link_quiet(const struct link *link)
{
    char byte;

    return recv(link->fd, &byte, 1, MSG_PEEK) < 0 && errno == EAGAIN;
}
