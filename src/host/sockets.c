/* sock_diag comes first, since it can leave out connections. Not every kernel has it. */
#include "sockets.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>

#include "execd/base/codec.h"

#define DUMP_BYTES (32 * KIB)

struct table {
    const char *path;
    int family;
    bool udp;
};

static const struct table tables[] = {{"/proc/net/tcp", AF_INET, false},
                                      {"/proc/net/tcp6", AF_INET6, false},
                                      {"/proc/net/udp", AF_INET, true},
                                      {"/proc/net/udp6", AF_INET6, true}};

/* A UDP socket that has no peer is "closed". */
static unsigned listening_state(const struct table *table)
{
    return table->udp ? TCP_CLOSE : TCP_LISTEN;
}

static struct address address_of(int family, const uint32_t words[4], uint16_t port)
{
    struct address address = address_loopback(family, port);

    if (family == AF_INET)
        address.v4.sin_addr.s_addr = words[0];
    else
        memcpy(&address.v6.sin6_addr, words, sizeof address.v6.sin6_addr);
    return address;
}

static void take_message(const struct nlmsghdr *header, struct port_listener *listener)
{
    const struct inet_diag_msg *message = NLMSG_DATA(header);
    const struct in6_addr *v6 = &listener->address.v6.sin6_addr;
    long left = (long)header->nlmsg_len - (long)NLMSG_LENGTH(sizeof *message);

    listener->address =
        address_of(message->idiag_family, message->id.idiag_src, ntohs(message->id.idiag_sport));
    listener->inode = message->idiag_inode;
    if (message->idiag_family != AF_INET6)
        return;
    if (IN6_IS_ADDR_LINKLOCAL(v6))
        listener->address.v6.sin6_scope_id = message->id.idiag_if;
    for (struct rtattr *extra = (struct rtattr *)(message + 1); RTA_OK(extra, left);
         extra = RTA_NEXT(extra, left)) {
        if (extra->rta_type == INET_DIAG_SKV6ONLY && IN6_IS_ADDR_UNSPECIFIED(v6))
            listener->stacks = *(const char *)RTA_DATA(extra) ? STACKS_V6 : STACKS_BOTH;
    }
}

/* A kernel that lacks the table says so before any socket. */
static bool read_diag(int fd, const struct table *table, socket_fn *found, void *arg)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } request = {{.nlmsg_len = sizeof request,
                  .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                  .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP},
                 {.sdiag_family = (uint8_t)table->family,
                  .sdiag_protocol = table->udp ? IPPROTO_UDP : IPPROTO_TCP,
                  .idiag_states = 1U << listening_state(table)}};
    _Alignas(struct nlmsghdr) char dump[DUMP_BYTES];

    if (send(fd, &request, sizeof request, 0) < 0)
        return false;
    for (ssize_t got; (got = recv(fd, dump, sizeof dump, 0)) > 0;) {
        for (struct nlmsghdr *header = (struct nlmsghdr *)dump; NLMSG_OK(header, got);
             header = NLMSG_NEXT(header, got)) {
            struct port_listener listener = {.udp = table->udp};
            if (header->nlmsg_type != SOCK_DIAG_BY_FAMILY)
                return header->nlmsg_type == NLMSG_DONE && *(const int *)NLMSG_DATA(header) == 0;
            take_message(header, &listener);
            found(arg, &listener);
        }
    }
    return false;
}

/* "0: 0100007F:1F90 00000000:0000 0A", then queues, timer, retries, uid, timeout and inode. */
unsigned socket_parse_line(const char *line, struct port_listener *listener)
{
    char host[33], port[5], state[3], inode[21];
    uint32_t words[4] = {0};

    if (sscanf(line, "%*s %32[0-9A-F]:%4[0-9A-F] %*s %2[0-9A-F] %*s %*s %*s %*s %*s %20s", host,
               port, state, inode) != 4 ||
        !decimal_parse(inode, &listener->inode))
        return 0;
    /* Each word is printed as a number, so its bytes come back in the order that they had. */
    for (size_t i = 0; host[i]; i++)
        words[i / 8] = words[i / 8] << 4 | (uint32_t)hex_digit(host[i]);
    listener->address =
        address_of(strlen(host) > 8 ? AF_INET6 : AF_INET, words, (uint16_t)strtoul(port, NULL, 16));
    return (unsigned)strtoul(state, NULL, 16);
}

/* Linux puts listeners first, and gVisor, which lacks this file, does not. */
static bool listeners_come_first(void)
{
    return access("/proc/net/sockstat", F_OK) == 0;
}

static int read_proc(const struct table *table, socket_fn *found, void *arg)
{
    FILE *file = fopen(table->path, "re");
    bool sorted = !table->udp && listeners_come_first();
    char line[512];

    if (!file)
        return -1;
    while (fgets(line, sizeof line, file)) {
        struct port_listener listener = {.udp = table->udp};
        unsigned state = socket_parse_line(line, &listener);
        /* gVisor gives its UDP sockets no state. */
        if (state == listening_state(table) || (table->udp && strstr(line, ":0000 00 ")))
            found(arg, &listener);
        else if (state && sorted)
            break;
    }
    (void)fclose(file);
    return 0;
}

static int open_diag(void)
{
    return socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
}

int sockets_each(socket_fn *found, void *arg, struct error *err)
{
    scoped_fd int diag = open_diag();

    for (const struct table *table = tables; table < tables + COUNT_OF(tables); table++) {
        if (read_diag(diag, table, found, arg) || read_proc(table, found, arg) == 0)
            continue;
        if (errno != ENOENT)
            return error_errno(err, errno, "read %s", table->path);
        if (table == tables)
            return error_set(err, ERROR_UNSUPPORTED, "listing ports needs sock_diag or /proc");
    }
    return 0;
}

static void ignore(void *arg, const struct port_listener *listener)
{
    (void)arg;
    (void)listener;
}

const char *ports_source(void)
{
    scoped_fd int diag = open_diag();

    if (read_diag(diag, tables, ignore, NULL))
        return "sock_diag";
    return access(tables[0].path, R_OK) == 0 ? "proc" : NULL;
}
