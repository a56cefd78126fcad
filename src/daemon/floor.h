/* --policy and --cgroups: the floor under every command. */
#pragma once

#include "options.h"

/* Reads the policy, if there is one. */
int floor_make(const struct options *options, struct confiner **confiner, struct error *err);
/* Fails unless a process can be started under the policy. Runs the loop until that is known. */
int floor_prove(struct event_base *base, struct supervisor *supervisor, struct error *err);
