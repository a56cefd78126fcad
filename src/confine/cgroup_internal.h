/* What the cgroup_*.c files share. */
#pragma once

#include "execd/base/buf.h"
#include "execd/confine/cgroup.h"

/* A command's cgroup is named by this and random hex digits. */
#define CGROUP_PREFIX "execd-"
#define CGROUP_RANDOM_BYTES ((size_t)8)
/* Where processes go that are in the way; see cgroup_leaf.c. */
#define CGROUP_LEAF "execd-leaf"

extern const char *const cgroup_controllers[CGROUP_HOME_COUNT];

/* Whether `word` is one of those in `list`, which any of `separators` divides. */
bool cgroup_lists(const char *list, const char *separators, const char *word);
int cgroup_open(int dir, const char *name);
/* The processes that this pid namespace can see, as an array of pid_t in `out`. */
int cgroup_members(int dir, struct buf *out, struct error *err);
bool cgroup_has_children(int dir, const char *except);
void cgroup_kill_members(int dir);
/* One try at killing what is in and below it, and removing it all. */
bool cgroup_clear(int parent, const char *name);
/* Lets the children of a version 2 cgroup use a controller. */
int cgroup_delegate(int home, bool is_top, const char *controller, struct error *err);
