/* Scope-bound cleanup, visible hand-over, and the small types that every room shares. */
#pragma once

#include <errno.h>
#include <stddef.h>
#include <stdlib.h>
#include <unistd.h>

#define KIB ((size_t)1024)
#define MIB (KIB * KIB)

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define container_of(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define min_of(a, b) ((a) < (b) ? (a) : (b))
#define max_of(a, b) ((a) > (b) ? (a) : (b))

/* Borrowed views. */
struct bytes {
    const char *data;
    size_t len;
};

struct strings {
    const char **items;
    size_t count;
};

/* Closes once and leaves -1. Keeps errno, so it can run while a failure is being returned. */
static inline void close_fd(int *fd)
{
    if (*fd >= 0) {
        int saved = errno;
        (void)close(*fd);
        errno = saved;
        *fd = -1;
    }
}

static inline int move_fd(int *fd)
{
    int moved = *fd;
    *fd = -1;
    return moved;
}

static inline void free_pointer(void *pointer)
{
    free(*(void **)pointer);
}

#define scoped_fd __attribute__((cleanup(close_fd)))
#define scoped_mem __attribute__((cleanup(free_pointer)))
