/* One thing in a tree that is being copied, packed or unpacked. */
#pragma once

#include "execd/fs/place.h"
#include "execd/fs/walk.h"

/* Past this, a file with several names is copied once for each. */
#define LINK_MEMORY_BYTES (4 * MIB)

struct member {
    const char *name; /* from the root */
    mode_t type;      /* S_IFREG, ... */
    struct attributes attributes;
    struct timespec modified;
    dev_t device;
    uint64_t size;
    const char *target;  /* of a symbolic link */
    const char *same_as; /* the earlier member that it is a hard link to, or NULL */
};

/* Turns a walk's entries into members. Starts as {.fd = -1}. */
struct member_source {
    int fd; /* of the last member, if it has contents */
    struct stat info;
    struct buf target;
    void *linked;
    size_t linked_bytes;
};

/* Returns 1, or 0 if the entry has gone. The member lasts as long as the entry. */
int member_read(struct member_source *source, struct walk *walk, struct member *member,
                struct error *err);
void member_source_done(struct member_source *source);
