/*
 * A file or folder that is built out of sight and then given its name in one step.
 *
 * Where the system allows, a file has no name until then, and nothing can be left behind. Otherwise
 * it takes the first free name of a numbered series and is kept locked. So what a killed daemon has
 * left is unlocked, and in the way of the next one, which removes it.
 */
#pragma once

#include <sys/types.h>

#include "execd/fs/fs.h"

#define TEMP_PREFIX ".execd-part-"

#define TEMP_NAME_SIZE (sizeof TEMP_PREFIX + 10)

/* What a temporary name's number tells a watcher, by being even or odd. */
enum temp_purpose {
    TEMP_REPLACES,
    TEMP_IS_NEW,
    TEMP_NOT_OURS,
};

enum temp_purpose temp_purpose_of(const char *name);

/* Starts as TEMP_NONE. */
struct temp {
    int fd;
    int dir; /* that holds the name, or -1 while it has none */
    char name[TEMP_NAME_SIZE];
};

#define TEMP_NONE ((struct temp){.fd = -1, .dir = -1})

/* These return -1 with errno set. `mode` is less the umask. */
int temp_open_file(struct temp *temp, const struct fs *fs, int dir, mode_t mode,
                   enum temp_purpose purpose);
int temp_open_folder(struct temp *temp, const struct fs *fs, int dir);
/* Without `replace`, a name in use is EEXIST. */
int temp_publish(struct temp *temp, const struct fs *fs, int dir, const char *name, bool replace);
/* Removes what was not published. */
void temp_done(struct temp *temp, const struct fs *fs);

/* For a link or a FIFO, which cannot be locked, and has this name only between two calls. */
int temp_name_unlocked(char name[TEMP_NAME_SIZE], struct error *err);
/* rename(2) that fails with EEXIST rather than replace. */
int rename_exclusive(int from_dir, const char *from, int to_dir, const char *to);
