#include "execd/api/sandbox.h"

#include <string.h>

#include "execd/api/follower.h"
#include "execd/base/journal.h"
#include "execd/base/random.h"
#include "execd/jupyter/jupyter.h"

struct reset {
    struct follower follower;
    uint64_t mark;
    struct jupyter_wait kernels;
    void (*reply)(struct call *call);
};

int sandbox_configure(struct call *call, const char *token, const struct strings *env,
                      struct error *err)
{
    struct api *api = call->api;
    struct token fresh = api->access.token;
    char id[sizeof api->instance_id];

    if (token && token_parse(token, &fresh, err) < 0)
        return -1;
    /* What tells one clone from another. */
    random_stir(fresh.digest, sizeof fresh.digest);
    for (size_t i = 0; env && i < env->count; i++)
        random_stir(env->items[i], strlen(env->items[i]));
    if (supervisor_make_id(id, err) < 0 ||
        (env && supervisor_set_env(api->supervisor, *env, err) < 0))
        return -1;
    bool new_token = memcmp(&fresh, &api->access.token, sizeof fresh) != 0;
    if (new_token)
        http_close_others(call->request);
    api->access.token = fresh;
    (void)stpcpy(api->instance_id, id);
    journal_add("config.update", {"instance_id", .text = id});
    return 0;
}

static int step(struct follower *follower, struct error *err)
{
    struct reset *reset = container_of(follower, struct reset, follower);
    int killed = follower_all_killed(follower, supervisor_next_doomed, reset->mark, err);

    if (killed <= 0)
        return killed;
    if (reset->kernels.pending)
        return 0;
    /* A server that has gone has taken its kernels with it. */
    if (reset->kernels.failed && reset->kernels.error.code != ERROR_BAD_GATEWAY) {
        *err = reset->kernels.error;
        return -1;
    }
    reset->reply(&follower->call);
    return 0;
}

static void on_kernels_gone(struct jupyter_wait *wait)
{
    follower_step(&container_of(wait, struct reset, kernels)->follower);
}

static void done(struct follower *follower)
{
    jupyter_cancel(follower->call.api->jupyter,
                   &container_of(follower, struct reset, follower)->kernels);
}

int sandbox_serve_reset(struct call *call, void (*reply)(struct call *call), struct error *err)
{
    static const struct follower_kind kind = {sizeof(struct reset), step, .done = done};
    struct api *api = call->api;
    struct reset *reset = follower_new(call, &kind, err);

    if (!reset)
        return -1;
    journal_add("sandbox.reset", {0});
    api->resets++;
    reset->reply = reply;
    reset->kernels.on_done = on_kernels_gone;
    reset->mark = supervisor_reset(api->supervisor);
    for (const struct mount *mount = api->mounts; mount < api->mounts + api->mount_count; mount++) {
        if (mount->dialect->reset)
            mount->dialect->reset(mount->settings);
    }
    if (api->jupyter && context_delete_all(api->jupyter, &reset->kernels, err) < 0)
        return -1;
    follower_step(&reset->follower);
    return 0;
}
