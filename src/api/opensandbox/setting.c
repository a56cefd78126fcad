/* The environment and the directory in which the dialect starts something. */
#include "env_file.h"
#include "execd/base/env.h"
#include "expand.h"
#include "internal.h"

int setting_expand_cwd(struct arena *arena, const struct supervisor *supervisor, struct strings env,
                       const char *given, const char **cwd, struct error *err)
{
    const char *base = supervisor_cwd(supervisor), *path;

    if (expand_path(arena, given, env, env_get(supervisor_env(supervisor), "HOME"), &path, err) <
        0) {
        err->code = err->code == ERROR_NOT_FOUND ? ERROR_INVALID_ARGUMENT : err->code;
        return error_wrap(err, "cwd");
    }
    if (*path != '/' && *base == '/' && !(path = arena_join(arena, base[1] ? base : "", '/', path)))
        return error_no_memory(err);
    *cwd = path;
    return 0;
}

int setting_make(struct arena *arena, const struct supervisor *supervisor, struct strings given_env,
                 const char *given_cwd, struct strings *env, const char **cwd, struct error *err)
{
    struct strings layers[] = {supervisor_env(supervisor), {0}, given_env};
    struct strings child_env;

    if (env_file_load(arena, layers[0], &layers[1], err) < 0 ||
        env_merge(arena, layers + 1, 2, env, err) < 0)
        return -1;
    if (!given_cwd || !*given_cwd)
        return 0;
    if (env_merge(arena, layers, COUNT_OF(layers), &child_env, err) < 0)
        return -1;
    return setting_expand_cwd(arena, supervisor, child_env, given_cwd, cwd, err);
}

int setting_make_cwd(struct follower *follower, const char *cwd, trial_done_fn *on_made,
                     struct trial **trial, struct error *err)
{
    static const struct confinement_request only_the_policy;
    struct trial_request request = {.cage.confinement = &only_the_policy, .make_cwd = cwd};

    if (cwd)
        return trial_start(follower->call.api->supervisor, &request, on_made, follower, trial, err);
    follower_step(follower);
    return 0;
}

void setting_cwd_made(struct follower *follower, struct trial **trial, const struct error *err)
{
    if (err && http_open(follower->call.request)) {
        struct error failure = *err;
        error_recode(&failure, ERROR_SPAWN_FAILED);
        call_fail(&follower->call, &failure);
    }
    trial_free(*trial);
    *trial = NULL;
    follower_step(follower);
}
