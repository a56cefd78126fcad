#include "execd/fs/names.h"

#include <stdio.h>
#include <string.h>

#include "execd/base/clock.h"
#include "execd/confine/account.h"

#define CACHED_NAMES 8
/* A lookup reads a file. An account that is missing may be about to be made. */
#define KEEP_NAME_MS 1000
#define KEEP_NUMBER_MS 5

struct cached_name {
    uint32_t id;
    uint64_t until_ms;
    char text[256];
};

static const char *name_of(struct cached_name cache[CACHED_NAMES], enum account_kind kind,
                           uint32_t id)
{
    struct cached_name *slot = &cache[(id ^ id >> 3) % CACHED_NAMES];
    uint64_t now = clock_now_ms();

    if (slot->id == id && now < slot->until_ms)
        return slot->text;
    scoped_arena struct arena arena = {0};
    struct account account;
    struct error ignored;
    bool named = account_find(&arena, kind, NULL, id, &account, &ignored) > 0 &&
                 strlen(account.name) < sizeof slot->text;
    if (named)
        (void)stpcpy(slot->text, account.name);
    else
        (void)snprintf(slot->text, sizeof slot->text, "%u", id);
    slot->id = id;
    slot->until_ms = now + (named ? KEEP_NAME_MS : KEEP_NUMBER_MS);
    return slot->text;
}

const char *owner_name(uid_t uid)
{
    static _Thread_local struct cached_name cache[CACHED_NAMES];

    return name_of(cache, ACCOUNT_USER, uid);
}

const char *group_name(gid_t gid)
{
    static _Thread_local struct cached_name cache[CACHED_NAMES];

    return name_of(cache, ACCOUNT_GROUP, gid);
}

const char *type_name(mode_t mode)
{
    return S_ISREG(mode)   ? "file"
           : S_ISDIR(mode) ? "directory"
           : S_ISLNK(mode) ? "symlink"
                           : "other";
}

static int resolve(enum account_kind kind, const char *name, uint32_t *id, struct error *err)
{
    if (!name || !*name || account_id(kind, name, id, err) == 0)
        return 0;
    /* Not found would be taken to mean the file. */
    if (err->code == ERROR_NOT_FOUND)
        err->code = ERROR_INVALID_ARGUMENT;
    return -1;
}

int names_resolve(const char *owner, const char *group, struct attributes *attributes,
                  struct error *err)
{
    if (resolve(ACCOUNT_USER, owner, &attributes->uid, err) < 0)
        return -1;
    return resolve(ACCOUNT_GROUP, group, &attributes->gid, err);
}
