#include "execd/confine/capabilities.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/prctl.h>

#define SET_BITS 64

static bool has(uint64_t set, cap_value_t capability)
{
    return set >> capability & 1;
}

int capabilities_parse(struct strings names, uint64_t *set, struct error *err)
{
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i] + (strncasecmp(names.items[i], "cap_", 4) ? 0 : 4);
        char full[CAPABILITY_NAME_SIZE];
        cap_value_t capability;
        /* libcap would stop at a comma or a digit, and take what came before. */
        size_t len = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_");
        if (name[len] || snprintf(full, sizeof full, "cap_%s", name) >= CAPABILITY_NAME_SIZE ||
            cap_from_name(full, &capability) < 0 || capability >= SET_BITS)
            return error_invalid(err, "capabilities: unknown capability \"%.60s\"", names.items[i]);
        *set |= UINT64_C(1) << capability;
    }
    return 0;
}

const char *capabilities_first(uint64_t set, char name[CAPABILITY_NAME_SIZE])
{
    char *full = cap_to_name(__builtin_ctzll(set));

    (void)snprintf(name, CAPABILITY_NAME_SIZE, "%s", full && strlen(full) > 4 ? full + 4 : "?");
    (void)cap_free(full);
    return name;
}

static uint64_t read_set(cap_t sets, cap_flag_t which)
{
    uint64_t set = 0;

    for (cap_value_t capability = 0; capability < SET_BITS; capability++) {
        cap_flag_value_t value;
        if (cap_get_flag(sets, capability, which, &value) == 0 && value == CAP_SET)
            set |= UINT64_C(1) << capability;
    }
    return set;
}

static uint64_t read_bounding_set(void)
{
    uint64_t set = 0;

    for (int at = 0, bound; at < SET_BITS && (bound = cap_get_bound(at)) >= 0; at++)
        set |= (uint64_t)bound << at;
    return set;
}

int capability_plan_make(struct capability_plan *plan, uint64_t kept, uid_t uid, enum hold *hold,
                         struct error *err)
{
    static const cap_flag_t sets[] = {CAP_PERMITTED, CAP_EFFECTIVE, CAP_INHERITABLE};
    uint64_t bounding = read_bounding_set();
    char name[CAPABILITY_NAME_SIZE];

    if (!(plan->sets = cap_get_proc()))
        return error_errno(err, errno, "read the daemon's own");
    uint64_t missing = kept & ~(read_set(plan->sets, CAP_PERMITTED) & bounding);
    if (missing)
        return error_set(err, ERROR_UNSUPPORTED, "the daemon does not have %s to give",
                         capabilities_first(missing, name));
    /* Without that right the bounding set stays, and no_new_privs keeps it out of reach. */
    bool may_bound = has(read_set(plan->sets, CAP_EFFECTIVE), CAP_SETPCAP);
    *hold = may_bound || bounding == kept ? HOLD_BOUNDING_SET : HOLD_NO_NEW_PRIVS;
    plan->unbound = may_bound ? bounding & ~kept : 0;
    plan->kept = kept;
    /* exec leaves root what it has; any other user keeps only the ambient set. */
    plan->needs_ambient = uid != 0;
    (void)cap_clear(plan->sets);
    for (cap_value_t capability = 0; capability < SET_BITS; capability++) {
        for (size_t i = 0; has(kept, capability) && i < COUNT_OF(sets); i++)
            (void)cap_set_flag(plan->sets, sets[i], 1, &capability, CAP_SET);
    }
    return 0;
}

void capability_plan_done(struct capability_plan *plan)
{
    (void)cap_free(plan->sets);
    plan->sets = NULL;
}

int capabilities_bound(const struct capability_plan *plan)
{
    for (cap_value_t capability = 0; capability < SET_BITS; capability++) {
        if (has(plan->unbound, capability) && cap_drop_bound(capability) < 0)
            return -1;
    }
    return plan->kept ? prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0) : 0;
}

int capabilities_set(const struct capability_plan *plan)
{
    /* This also takes from the ambient set whatever is not kept. */
    if (plan->sets && cap_set_proc(plan->sets) < 0)
        return -1;
    for (cap_value_t capability = 0; capability < SET_BITS; capability++) {
        if (has(plan->kept, capability) && cap_set_ambient(capability, CAP_SET) < 0 &&
            plan->needs_ambient)
            return -1;
    }
    return 0;
}
