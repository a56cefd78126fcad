/* A path, taken apart into an open folder and a name, so that all later calls mean the same place.
 */
#pragma once

#include <sys/stat.h>

#include "execd/fs/fs.h"

/* Starts as PLACE_NONE, and needs place_done whatever happens. */
struct place {
    const char *path; /* as given, for messages; borrowed */
    int dir;          /* O_PATH: the nearest folder on the way that exists */
    char *text;
    const char *missing; /* the folders from there to the name, or "" */
    size_t made;         /* how many of those have been made since */
    const char *name;
    bool exists;
    struct stat info; /* if it exists */
};

#define PLACE_NONE ((struct place){.dir = -1})
#define scoped_place __attribute__((cleanup(place_done)))

enum place_flag {
    PLACE_FOLLOW = 1,   /* a link at the end, even one that leads nowhere */
    PLACE_EXISTING = 2, /* otherwise, a file in the place of a folder is ERROR_CONFLICT */
};

/* Who is to own something, and its mode. NOT_SET leaves it. */
struct attributes {
    uid_t uid;
    gid_t gid;
    mode_t mode;
};

#define NOT_SET UINT32_MAX
#define NO_ATTRIBUTES ((struct attributes){NOT_SET, NOT_SET, NOT_SET})

/* `path` is tidy. */
int place_find(struct place *place, const char *path, int flags, struct error *err);
/* For a name in a folder that is open already. */
int place_at(struct place *place, int dir, const char *name, const char *path, struct error *err);
/* Looks at the name again. */
int place_refresh(struct place *place, struct error *err);
void place_done(struct place *place);

/* Returns 1 if that folder is among those above it. */
int place_lies_in(const struct place *place, const struct stat *folder, struct error *err);
/* Whether the policy lets its contents and attributes be changed. Landlock would miss the latter.
 */
int place_may_change(const struct fs *fs, const struct place *place, struct error *err);
/* Whether the policy lets the name be removed or replaced, and it is not the root. */
int place_may_unlink(const struct fs *fs, const struct place *place, struct error *err);

/* Makes the missing folders, with the owner and group of `owner`. */
int place_make_parents(struct place *place, struct attributes owner, struct error *err);
/* Puts its name on the disk, and those of the folders made for it. Returns -1 with errno set. */
int place_sync(const struct place *place);
/* mkdir -p. Returns 1 if the last was new, and only that one gets the mode. */
int place_make_folder(const struct fs *fs, struct place *place, struct attributes attributes,
                      struct error *err);
/* For one that exists. Refreshes it. */
int place_set_attributes(const struct fs *fs, struct place *place, struct attributes attributes,
                         struct error *err);

/* A descriptor for attributes_set, never through a link. Returns -1 with errno set. */
int attributes_open(int dir, const char *name);
/* The owner first, since that clears setuid. `fd` may be O_PATH. Returns -1 with errno set. */
int attributes_set(int fd, struct attributes attributes);
bool same_file(const struct stat *a, const struct stat *b);
