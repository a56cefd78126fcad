#include "execd/base/address.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "execd/base/codec.h"
#include "execd/base/util.h"

#define UNIX_PREFIX "unix:"
#define HOST_SIZE 256

/* Copies the host, without brackets, and returns what follows it, or NULL. */
static const char *split_host(const char *text, char host[HOST_SIZE])
{
    bool bracketed = *text == '[';
    size_t len = strcspn(text + bracketed, bracketed ? "]" : ":");

    if (!len || len >= HOST_SIZE || (bracketed && !text[1 + len]))
        return NULL;
    memcpy(host, text + bracketed, len);
    host[len] = '\0';
    return text + len + (bracketed ? 2 : 0);
}

/* localhost needs no resolver, so it works in an image that has no /etc/hosts. */
static bool parse_literal(const char *host, struct address *address)
{
    if (strcasecmp(host, "localhost") == 0 || strcasecmp(host, "localhost.") == 0)
        host = "127.0.0.1";
    *address = (struct address){.v4.sin_family = AF_INET, .len = sizeof address->v4};
    if (inet_pton(AF_INET, host, &address->v4.sin_addr) == 1)
        return true;
    *address = (struct address){.v6.sin6_family = AF_INET6, .len = sizeof address->v6};
    return inet_pton(AF_INET6, host, &address->v6.sin6_addr) == 1;
}

static int resolve(const char *host, struct address *address, struct error *err)
{
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *found;
    int result = getaddrinfo(host, NULL, &hints, &found);

    if (result != 0)
        return error_invalid(err, "resolve %s: %s", host, gai_strerror(result));
    const struct addrinfo *chosen = found;
    while (chosen->ai_family != AF_INET && chosen->ai_next)
        chosen = chosen->ai_next;
    address->len = chosen->ai_addrlen;
    memcpy(&address->local, chosen->ai_addr, chosen->ai_addrlen);
    freeaddrinfo(found);
    return 0;
}

static int parse_unix(const char *path, struct address *address, struct error *err)
{
    size_t len = strlen(path);

    if (!len || len >= sizeof address->local.sun_path)
        return error_invalid(err, "a socket path must have 1 to %zu bytes",
                             sizeof address->local.sun_path - 1);
    *address = (struct address){.local.sun_family = AF_UNIX, .len = sizeof address->local};
    memcpy(address->local.sun_path, path, len);
    return 0;
}

int address_parse(const char *text, struct address *address, struct error *err)
{
    char host[HOST_SIZE];
    uint64_t port;

    if (strncmp(text, UNIX_PREFIX, strlen(UNIX_PREFIX)) == 0)
        return parse_unix(text + strlen(UNIX_PREFIX), address, err);
    const char *rest = split_host(text, host);
    if (!rest || *rest != ':' || !decimal_parse(rest + 1, &port) || port > UINT16_MAX)
        return error_invalid(err, "expected HOST:PORT, [V6]:PORT or unix:PATH");
    if (!parse_literal(host, address) && resolve(host, address, err) < 0)
        return -1;
    if (address->any.sa_family == AF_INET)
        address->v4.sin_port = htons((uint16_t)port);
    else
        address->v6.sin6_port = htons((uint16_t)port);
    return 0;
}

uint16_t address_port(const struct address *address)
{
    if (address->any.sa_family == AF_UNIX)
        return 0;
    return ntohs(address->any.sa_family == AF_INET ? address->v4.sin_port : address->v6.sin6_port);
}

const char *address_host(const struct address *address, char text[INET6_ADDRSTRLEN])
{
    if (address->any.sa_family == AF_INET)
        return inet_ntop(AF_INET, &address->v4.sin_addr, text, INET6_ADDRSTRLEN);
    return inet_ntop(AF_INET6, &address->v6.sin6_addr, text, INET6_ADDRSTRLEN);
}

const char *address_format(const struct address *address, char text[ADDRESS_TEXT_SIZE])
{
    char host[INET6_ADDRSTRLEN];

    if (address->any.sa_family == AF_UNIX)
        (void)snprintf(text, ADDRESS_TEXT_SIZE, UNIX_PREFIX "%s", address->local.sun_path);
    else
        (void)snprintf(text, ADDRESS_TEXT_SIZE,
                       address->any.sa_family == AF_INET ? "%s:%u" : "[%s]:%u",
                       address_host(address, host), address_port(address));
    return text;
}

struct address address_loopback(int family, uint16_t port)
{
    struct address address;

    /* Addresses are compared as bytes. */
    memset(&address, 0, sizeof address);
    address.len = family == AF_INET ? sizeof address.v4 : sizeof address.v6;
    if (family == AF_INET)
        address.v4 =
            (struct sockaddr_in){AF_INET, htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    else
        address.v6 = (struct sockaddr_in6){AF_INET6, htons(port), .sin6_addr = in6addr_loopback};
    return address;
}

bool address_is_loopback(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET)
        return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 == 127;
    if (address->sa_family != AF_INET6)
        return false;
    const struct in6_addr *v6 = &((const struct sockaddr_in6 *)address)->sin6_addr;
    return IN6_IS_ADDR_LOOPBACK(v6) || (IN6_IS_ADDR_V4MAPPED(v6) && v6->s6_addr[12] == 127);
}

bool host_is_loopback(const char *host)
{
    char name[HOST_SIZE];
    struct address address;
    uint64_t port;
    const char *rest = split_host(host, name);

    return rest && (!*rest || (*rest == ':' && decimal_parse(rest + 1, &port))) &&
           parse_literal(name, &address) && address_is_loopback(&address.any);
}
