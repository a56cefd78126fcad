/* Lets one of the daemon's writers at a time check and change a name. */
#pragma once

#include "execd/fs/draft.h"

/* `lock` starts zeroed. The place's folder must exist. Waits, unless the work is cancelled. */
int name_lock_take(struct name_lock *lock, const struct fs *fs, const struct place *place,
                   struct error *err);
void name_lock_release(struct name_lock *lock);
