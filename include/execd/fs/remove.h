#pragma once

#include "execd/fs/place.h"

/* A link is removed, never followed. Without `recursive`, a folder must be empty. */
int remove_place(const struct fs *fs, const struct place *place, bool recursive, struct error *err);
/* The same, as one of the writers of which only one can meet an If-Match. */
int remove_place_if(const struct fs *fs, struct place *place, bool recursive, const char *if_match,
                    struct error *err);
/* A name and all that is below it, with no checks. `path` is for messages. */
int remove_tree(const struct fs *fs, int dir, const char *name, const char *path,
                struct error *err);
/* Lets its owner in, if that is the caller. Go's module cache has folders that need it. */
void folder_open_up(int dir, const char *name);
