#include "execd/confine/account.h"

#include <grp.h>
#include <pwd.h>

#include "execd/base/codec.h"
#include "execd/base/util.h"

#define MAX_ENTRY_BYTES (4 * MIB)

/* Returns an errno, and leaves the account's name NULL if there is none. */
static int look_up(enum account_kind kind, const char *name, uint32_t id, char *room, size_t size,
                   struct account *account)
{
    struct passwd user, *found_user = NULL;
    struct group group, *found_group = NULL;
    int errnum;

    if (kind == ACCOUNT_USER)
        errnum = name ? getpwnam_r(name, &user, room, size, &found_user)
                      : getpwuid_r(id, &user, room, size, &found_user);
    else
        errnum = name ? getgrnam_r(name, &group, room, size, &found_group)
                      : getgrgid_r(id, &group, room, size, &found_group);
    *account = (struct account){0};
    if (found_user)
        *account = (struct account){user.pw_name, user.pw_uid, user.pw_gid, user.pw_dir};
    if (found_group)
        *account = (struct account){.name = group.gr_name, .id = group.gr_gid};
    return errnum;
}

int account_find(struct arena *arena, enum account_kind kind, const char *name, uint32_t id,
                 struct account *account, struct error *err)
{
    int errnum = ERANGE;

    for (size_t size = KIB; errnum == ERANGE && size <= MAX_ENTRY_BYTES; size *= 4) {
        char *room = arena_alloc(arena, size, 1);
        errnum = room ? look_up(kind, name, id, room, size, account) : ENOMEM;
    }
    /* An image may have no such files at all; only a shortage makes the answer unknown. */
    if (errnum == ENOMEM || errnum == EMFILE || errnum == ENFILE || errnum == ERANGE)
        return error_errno(err, errnum, "look up an account");
    return account->name != NULL;
}

int account_id(enum account_kind kind, const char *name, uint32_t *id, struct error *err)
{
    const char *what = kind == ACCOUNT_USER ? "user" : "group";
    scoped_arena struct arena arena = {0};
    struct account account;
    uint64_t number;

    if (decimal_parse(name, &number) && number <= MAX_ID) {
        *id = (uint32_t)number;
        return 0;
    }
    int found = account_find(&arena, kind, name, 0, &account, err);
    if (found == 0)
        return error_set(err, ERROR_NOT_FOUND, "%s %.300s: no such %s", what, name, what);
    if (found > 0)
        *id = account.id;
    return found < 0 ? -1 : 0;
}
