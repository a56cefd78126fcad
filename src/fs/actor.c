#include "execd/fs/actor.h"

#include <pthread.h>

#define STACK_BYTES (512 * KIB)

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

struct errand {
    const struct policy *policy;
    int (*act)(void *arg, struct error *err);
    void *arg;
    struct error *err;
    int result;
};

static void *run_errand(void *arg)
{
    struct errand *errand = arg;
    scoped_arena struct arena arena = {0};
    struct actor actor = {0};

    if (actor_enter(&actor, &arena, errand->policy, errand->err) == 0)
        errand->result = errand->act(errand->arg, errand->err);
    actor_leave(&actor);
    return NULL;
}

int actor_run_apart(const struct policy *policy, int (*act)(void *arg, struct error *err),
                    void *arg, struct error *err)
{
    struct errand errand = {policy, act, arg, err, -1};
    pthread_attr_t attributes;
    pthread_t thread;

    if (!policy_is_set(policy))
        return act(arg, err);
    (void)pthread_attr_init(&attributes);
    (void)pthread_attr_setstacksize(&attributes, STACK_BYTES);
    int errnum = pthread_create(&thread, &attributes, run_errand, &errand);
    (void)pthread_attr_destroy(&attributes);
    if (errnum)
        return error_errno(err, errnum, "start a thread");
    (void)pthread_join(thread, NULL);
    return errand.result;
}
