#include "execd/process/spec.h"

#include <limits.h>
#include <sha2.h>
#include <string.h>

#include "execd/base/env.h"
#include "execd/confine/identity.h"

static bool is_valid_id(const char *id)
{
    size_t len = strspn(id, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-");

    return len >= 1 && len <= PROCESS_ID_MAX && !id[len];
}

static int check_run(const struct process_spec *spec, struct error *err)
{
    const struct confinement_request *asked = &spec->confinement;
    const struct limits_request *limits = &asked->limits;

    if (!spec->command)
        return error_invalid(err, "a session runs a command, not argv");
    if (spec->user || limits->memory_bytes || limits->pids || limits->cpus > 0 ||
        limits->best_effort || asked->seccomp.profile || asked->seccomp.deny.items ||
        asked->capabilities.items || asked->network || asked->write_paths.items)
        return error_invalid(err, "a run has its session's user and confinement (limits, seccomp, "
                                  "capabilities, network, write_paths): give them to the session");
    return 0;
}

int process_spec_check(const struct process_spec *spec, struct error *err)
{
    if (!spec->command == !spec->argv.items)
        return error_invalid(err, "give exactly one of argv and command");
    if (spec->argv.items && (!spec->argv.count || !*spec->argv.items[0]))
        return error_invalid(err, "argv must start with a program");
    if (spec->command && !*spec->command)
        return error_invalid(err, "command is empty");
    if (spec->id && !is_valid_id(spec->id))
        return error_invalid(err, "id must be 1 to %d of A-Z a-z 0-9 . _ -", PROCESS_ID_MAX);
    /* Clients resolve these as path segments, so no route could ever reach the process. */
    if (spec->id && (strcmp(spec->id, ".") == 0 || strcmp(spec->id, "..") == 0))
        return error_invalid(err, "id must not be . or ..");
    if (spec->cwd && (!*spec->cwd || strlen(spec->cwd) >= PATH_MAX))
        return error_invalid(err, "cwd must have 1 to %d bytes", PATH_MAX - 1);
    if (spec->session)
        return check_run(spec, err);
    return spec->user ? identity_check(spec->user, err) : 0;
}

static void hash_number(SHA2_CTX *hash, uint64_t number)
{
    SHA256Update(hash, (const uint8_t *)&number, sizeof number);
}

/* Lengths go first, so that no two specs make the same stream. */
static void hash_bytes(SHA2_CTX *hash, const char *data, size_t len)
{
    hash_number(hash, len);
    if (len)
        SHA256Update(hash, (const uint8_t *)data, len);
}

static void hash_string(SHA2_CTX *hash, const char *string)
{
    hash_bytes(hash, string, string ? strlen(string) : 0);
}

static void hash_strings(SHA2_CTX *hash, struct strings strings)
{
    hash_number(hash, strings.count);
    for (size_t i = 0; i < strings.count; i++)
        hash_string(hash, strings.items[i]);
}

int process_spec_digest(const struct process_spec *spec, uint8_t digest[SPEC_DIGEST_BYTES],
                        struct error *err)
{
    scoped_arena struct arena arena = {0};
    struct strings sorted_env;
    struct confinement confinement;
    SHA2_CTX hash;

    if (env_merge(&arena, &spec->env, 1, &sorted_env, err) < 0 ||
        confinement_parse(&arena, &spec->confinement, &confinement, err) < 0)
        return -1;
    SHA256Init(&hash);
    hash_strings(&hash, spec->argv);
    hash_string(&hash, spec->command);
    hash_string(&hash, spec->cwd);
    hash_strings(&hash, sorted_env);
    hash_string(&hash, spec->user);
    hash_bytes(&hash, spec->input.data, spec->input.len);
    hash_number(&hash, spec->stdin_open);
    hash_number(&hash, spec->pty.rows);
    hash_number(&hash, spec->pty.cols);
    hash_string(&hash, spec->session);
    hash_number(&hash, spec->timeout_ms);
    hash_number(&hash, spec->idle_timeout_ms);
    hash_number(&hash, spec->kill_grace_ms);
    hash_bytes(&hash, (const char *)&confinement.rules, sizeof confinement.rules);
    hash_bytes(&hash, (const char *)confinement.denied.numbers,
               (size_t)confinement.denied.count * sizeof(int));
    hash_strings(&hash, confinement.write_paths);
    SHA256Final(digest, &hash);
    return 0;
}

size_t process_spec_bytes(const struct process_spec *spec)
{
    return spec->input.len + (spec->command ? strlen(spec->command) : 0) +
           strings_bytes(spec->argv) + (spec->session ? strings_bytes(spec->env) : 0);
}
