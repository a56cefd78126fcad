#include "listeners.h"

#include <stdio.h>

#include "execd/base/log.h"

/* A socket file that refuses connections was left by a daemon that died. */
static void remove_if_stale(const struct address *address)
{
    scoped_fd int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct stat file;

    if (probe >= 0 && lstat(address->local.sun_path, &file) == 0 && S_ISSOCK(file.st_mode) &&
        connect(probe, &address->any, address->len) < 0 && errno == ECONNREFUSED)
        (void)unlink(address->local.sun_path);
}

static int bind_unix(int fd, struct listening *item)
{
    remove_if_stale(&item->address);
    /* The mode comes from the umask; a chmod afterwards would leave a moment open. */
    mode_t original = umask(0177);
    int result = bind(fd, &item->address.any, item->address.len);
    (void)umask(original);
    return result < 0 ? -1 : lstat(item->address.local.sun_path, &item->file);
}

static int bind_tcp(int fd, struct listening *item, int only_v6)
{
    struct address *address = &item->address;
    int on = 1;

    (void)setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    if (address->any.sa_family == AF_INET6)
        (void)setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &only_v6, sizeof only_v6);
    if (bind(fd, &address->any, address->len) < 0 || fstat(fd, &item->file) < 0)
        return -1;
    return getsockname(fd, &address->any, &address->len);
}

static int open_one(struct listeners *listeners, const struct address *address, bool only_v6,
                    struct http_server *server, struct error *err)
{
    struct listening *item = &listeners->items[listeners->count];
    char text[ADDRESS_TEXT_SIZE];
    int family = address->any.sa_family;
    scoped_fd int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    item->address = *address;
    if (fd >= 0 && (family == AF_UNIX ? bind_unix(fd, item) : bind_tcp(fd, item, only_v6)) == 0) {
        listeners->count++;
        if (listen(fd, SOMAXCONN) == 0)
            return http_server_adopt(server, move_fd(&fd), err);
    }
    int errnum = errno;
    return error_errno(err, errnum, "listen on %s", address_format(address, text));
}

/* Both families on one port. A kernel without IPv6 is no error. */
static int open_default(struct listeners *listeners, uint64_t port, bool everywhere,
                        struct http_server *server, struct error *err)
{
    const char *hosts[] = {everywhere ? "0.0.0.0" : "127.0.0.1", everywhere ? "[::]" : "[::1]"};

    for (size_t i = 0; i < COUNT_OF(hosts); i++) {
        char text[ADDRESS_TEXT_SIZE];
        struct address address;
        (void)snprintf(text, sizeof text, "%s:%u", hosts[i], (unsigned)port);
        if (address_parse(text, &address, err) < 0)
            return -1;
        if (open_one(listeners, &address, true, server, err) < 0)
            return i == 0 || err->errnum == EADDRINUSE ? -1 : 0;
        port = address_port(&listeners->items[0].address);
    }
    return 0;
}

/* [::] takes IPv4 as well, unless that port has an IPv4 listener of its own. */
static bool has_v4_twin(const struct address *addresses, size_t count, const struct address *one)
{
    for (size_t i = 0; i < count; i++) {
        if (addresses[i].any.sa_family == AF_INET &&
            address_port(&addresses[i]) == address_port(one))
            return true;
    }
    return false;
}

static int open_listed(struct listeners *listeners, struct strings texts, bool anywhere,
                       struct http_server *server, struct error *err)
{
    struct address addresses[MAX_LISTENERS];

    if (texts.count > MAX_LISTENERS)
        return error_invalid(err, "--listen: more than %d addresses", MAX_LISTENERS);
    for (size_t i = 0; i < texts.count; i++) {
        const struct sockaddr *any = &addresses[i].any;
        if (address_parse(texts.items[i], &addresses[i], err) < 0)
            return error_wrap(err, "--listen %s", texts.items[i]);
        if (!anywhere && any->sa_family != AF_UNIX && !address_is_loopback(any))
            return error_invalid(err,
                                 "--listen %s lets the network run commands: set --access-token, "
                                 "or --allow-unauthenticated",
                                 texts.items[i]);
    }
    for (size_t i = 0; i < texts.count; i++) {
        bool only_v6 = has_v4_twin(addresses, texts.count, &addresses[i]);
        if (open_one(listeners, &addresses[i], only_v6, server, err) < 0)
            return -1;
    }
    return 0;
}

int listeners_open(struct listeners *listeners, const struct options *options, bool has_token,
                   struct http_server *server, struct error *err)
{
    bool anywhere = has_token || options->allow_unauthenticated;
    char text[ADDRESS_TEXT_SIZE];

    if ((options->listen.count
             ? open_listed(listeners, options->listen, anywhere, server, err)
             : open_default(listeners, options->port, has_token, server, err)) < 0)
        return -1;
    for (size_t i = 0; i < listeners->count; i++)
        log_event("daemon.listening", "address=%s",
                  address_format(&listeners->items[i].address, text));
    return 0;
}

void listeners_done(struct listeners *listeners)
{
    for (size_t i = 0; i < listeners->count; i++) {
        const struct listening *item = &listeners->items[i];
        const char *path = item->address.local.sun_path;
        struct stat now;
        /* A successor may have taken the path meanwhile. */
        if (item->address.any.sa_family == AF_UNIX && lstat(path, &now) == 0 &&
            now.st_dev == item->file.st_dev && now.st_ino == item->file.st_ino)
            (void)unlink(path);
    }
    listeners->count = 0;
}
