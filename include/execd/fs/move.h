#pragma once

#include "execd/fs/place.h"

/*
 * Moves a link and not what it leads to, and makes the folders of `to`, which afterwards describes
 * what has arrived. Across file systems, the source goes only when a whole copy is on the disk.
 */
int move_place(const struct fs *fs, const struct place *from, struct place *to, bool overwrite,
               struct error *err);
