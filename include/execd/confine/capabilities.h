/* Keeping only some of root's powers, in every set. */
#pragma once

#include <sys/capability.h>

#include "execd/confine/confinement.h"

#define CAPABILITY_NAME_SIZE 40

/* All zeros is a plan that changes nothing. */
struct capability_plan {
    cap_t sets;
    uint64_t kept, unbound; /* the second: to drop from the bounding set */
    bool needs_ambient;
};

/* Takes "net_bind_service" and "CAP_NET_BIND_SERVICE" alike. */
int capabilities_parse(struct strings names, uint64_t *set, struct error *err);
/* The name of the lowest one in a set that is not empty. */
const char *capabilities_first(uint64_t set, char name[CAPABILITY_NAME_SIZE]);

/* For a command that will run as `uid`. Fails if the caller lacks one that is to be kept. */
int capability_plan_make(struct capability_plan *plan, uint64_t kept, uid_t uid, enum hold *hold,
                         struct error *err);
void capability_plan_done(struct capability_plan *plan);
/* Before and after the change of user. Async-signal-safe; they return -1 with errno set. */
int capabilities_bound(const struct capability_plan *plan);
int capabilities_set(const struct capability_plan *plan);
