#include "execd/confine/identity.h"

#include <grp.h>
#include <pwd.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "execd/base/codec.h"
#include "execd/base/util.h"

/* On 32-bit architectures the plain calls take 16-bit ids. */
#ifdef SYS_setresuid32
#define ID_CALL(name) SYS_##name##32
#else
#define ID_CALL(name) SYS_##name
#endif

#define MAX_USER_BYTES 512
/* One more is the -1 that tells setresuid to change nothing. */
#define MAX_ID 4294967294U

static int check_part(const char *part, size_t len, struct error *err)
{
    char digits[MAX_USER_BYTES + 1] = "";
    uint64_t id;

    if (!len || memchr(part, ':', len))
        return error_invalid(err, "user must be name, uid, name:group or uid:gid");
    memcpy(digits, part, len);
    if (strspn(digits, "0123456789") == len && (!decimal_parse(digits, &id) || id > MAX_ID))
        return error_invalid(err, "user: an id must be from 0 to %u", MAX_ID);
    return 0;
}

int identity_check(const char *user, struct error *err)
{
    size_t len = strcspn(user, ":");

    if (strlen(user) > MAX_USER_BYTES)
        return error_invalid(err, "user is longer than %d bytes", MAX_USER_BYTES);
    if (check_part(user, len, err) < 0)
        return -1;
    return user[len] ? check_part(user + len + 1, strlen(user + len + 1), err) : 0;
}

static int resolve_account(struct arena *arena, const char *name, struct identity *identity,
                           struct error *err)
{
    uint64_t id = 0;
    bool numeric = decimal_parse(name, &id);
    const struct passwd *account = numeric ? getpwuid((uid_t)id) : getpwnam(name);

    if (!account && !numeric)
        return error_set(err, ERROR_NOT_FOUND, "user %s: no such user", name);
    *identity = (struct identity){.uid = (uid_t)id, .gid = (gid_t)id, .home = "/"};
    if (!account)
        return 0;
    identity->uid = account->pw_uid;
    identity->gid = account->pw_gid;
    identity->name = arena_copy(arena, account->pw_name, strlen(account->pw_name));
    if (*account->pw_dir)
        identity->home = arena_copy(arena, account->pw_dir, strlen(account->pw_dir));
    return identity->name && identity->home ? 0 : error_no_memory(err);
}

static int resolve_group(const char *name, gid_t *gid, struct error *err)
{
    uint64_t id;

    if (decimal_parse(name, &id)) {
        *gid = (gid_t)id;
        return 0;
    }
    const struct group *group = getgrnam(name);
    if (!group)
        return error_set(err, ERROR_NOT_FOUND, "group %s: no such group", name);
    *gid = group->gr_gid;
    return 0;
}

static int resolve_groups(struct arena *arena, struct identity *identity, struct error *err)
{
    for (int room = 32;;) {
        int count = room;
        identity->groups = arena_alloc(arena, (size_t)room, sizeof(gid_t));
        if (!identity->groups)
            return error_no_memory(err);
        if (!identity->name) {
            identity->groups[0] = identity->gid;
            identity->group_count = 1;
            return 0;
        }
        if (getgrouplist(identity->name, identity->gid, identity->groups, &count) >= 0) {
            identity->group_count = (size_t)count;
            return 0;
        }
        if (count <= room)
            return error_errno(err, errno, "list the groups of %s", identity->name);
        room = count;
    }
}

int identity_resolve(struct arena *arena, const char *user, struct identity *identity,
                     struct error *err)
{
    size_t len = strcspn(user, ":");
    const char *name = arena_copy(arena, user, len);
    struct identity found;

    if (!name)
        return error_no_memory(err);
    if (resolve_account(arena, name, &found, err) < 0 ||
        (user[len] && resolve_group(user + len + 1, &found.gid, err) < 0) ||
        resolve_groups(arena, &found, err) < 0)
        return -1;
    *identity = found;
    return 0;
}

bool identity_within(const struct identity *identity, const struct identity *allowed)
{
    /* Each list has its own primary group too. */
    for (size_t i = 0; i < identity->group_count; i++) {
        size_t at = 0;
        while (at < allowed->group_count && allowed->groups[at] != identity->groups[i])
            at++;
        if (at == allowed->group_count)
            return false;
    }
    return identity->uid == allowed->uid;
}

/* Raw calls: libc's would try to reach other threads, which a child of vfork does not have. */
int identity_assume(const struct identity *identity)
{
    /* The kernel does this only on leaving root. Where the call fails, there is no such set. */
    if (identity->uid != geteuid())
        (void)prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0);
    /* Even an unchanged list of groups takes CAP_SETGID, which naming oneself must not need. */
    if (syscall(ID_CALL(setgroups), identity->group_count, identity->groups) < 0 &&
        !(errno == EPERM && identity->uid == geteuid() && identity->gid == getegid()))
        return -1;
    if (syscall(ID_CALL(setresgid), identity->gid, identity->gid, identity->gid) < 0)
        return -1;
    return (int)syscall(ID_CALL(setresuid), identity->uid, identity->uid, identity->uid);
}
