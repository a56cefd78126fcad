/* Socket addresses, written as HOST:PORT, [V6]:PORT or unix:PATH. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "execd/base/error.h"

#define ADDRESS_TEXT_SIZE 128

struct address {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
        struct sockaddr_un local;
    };
    socklen_t len;
};

/* A host name is resolved, which may block, and gives its first IPv4 address if it has one. */
int address_parse(const char *text, struct address *address, struct error *err);
const char *address_format(const struct address *address, char text[ADDRESS_TEXT_SIZE]);
/* Without brackets or port. Not for a Unix socket. */
const char *address_host(const struct address *address, char text[INET6_ADDRSTRLEN]);
/* 127.0.0.1 or ::1. */
struct address address_loopback(int family, uint16_t port);
/* 0 for a Unix socket. */
uint16_t address_port(const struct address *address);
bool address_is_loopback(const struct sockaddr *address);
/* Whether a Host header names this machine: localhost or a loopback address, on any port. */
bool host_is_loopback(const char *host);
