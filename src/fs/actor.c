#include "execd/fs/actor.h"

static int resolve(struct actor *actor, struct arena *arena, const struct policy *policy,
                   struct error *err)
{
    struct policy_users users = policy_users(policy, actor->user);

    if (actor->user && identity_check(actor->user, err) < 0)
        return -1;
    if (policy_resolve_user(arena, users, &actor->identity, err) < 0) {
        /* Not found would be taken to mean the file. */
        if (err->code == ERROR_NOT_FOUND)
            err->code = ERROR_INVALID_ARGUMENT;
        return -1;
    }
    actor->user = users.user;
    actor->has_identity = users.user != NULL;
    actor->resolved = true;
    return 0;
}

int actor_enter(struct actor *actor, struct arena *arena, const struct policy *policy,
                struct error *err)
{
    static _Thread_local bool bound;

    if (!bound && policy_bind_thread(policy, err) < 0)
        return -1;
    bound = true;
    if (!actor->resolved && resolve(actor, arena, policy, err) < 0)
        return -1;
    fs_follow_by_text(actor->has_identity);
    if (!actor->has_identity || identity_borrow(&actor->identity, arena, &actor->loan) == 0)
        return 0;
    error_record_errno(err, errno, "switch to user %s", actor->user);
    error_recode(err, ERROR_UNSUPPORTED);
    return -1;
}

void actor_leave(struct actor *actor)
{
    identity_return(&actor->loan);
}
