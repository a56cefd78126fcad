/* Owners, groups and types by name. */
#pragma once

#include "execd/fs/place.h"

/* The name, or else the number. Each lasts until the thread's next call of the same function. */
const char *owner_name(uid_t uid);
const char *group_name(gid_t gid);
/* "file", "directory", "symlink" or "other". */
const char *type_name(mode_t mode);
/* Each is a name or a number; NULL or "" leaves that attribute. */
int names_resolve(const char *owner, const char *group, struct attributes *attributes,
                  struct error *err);
