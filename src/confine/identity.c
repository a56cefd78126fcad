#include "execd/confine/identity.h"

#include <grp.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "execd/base/codec.h"
#include "execd/base/util.h"
#include "execd/confine/account.h"

/* On 32-bit architectures the plain calls take 16-bit ids. */
#ifdef SYS_setresuid32
#define ID_CALL(name) SYS_##name##32
#else
#define ID_CALL(name) SYS_##name
#endif

#define MAX_USER_BYTES 512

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
    struct account account;
    int found = account_find(arena, ACCOUNT_USER, numeric ? NULL : name, (uid_t)id, &account, err);

    if (found < 0)
        return -1;
    if (!found && !numeric)
        return error_set(err, ERROR_NOT_FOUND, "user %s: no such user", name);
    *identity = (struct identity){.uid = (uid_t)id, .gid = (gid_t)id, .home = "/"};
    if (found)
        *identity = (struct identity){account.id, account.group, .name = account.name,
                                      .home = *account.home ? account.home : "/"};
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
        (user[len] && account_id(ACCOUNT_GROUP, user + len + 1, &found.gid, err) < 0) ||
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

/* Returns 1 if it has set them. Raw calls, here and below: libc's would change every thread. */
static int set_groups(const struct identity *identity)
{
    if (syscall(ID_CALL(setgroups), identity->group_count, identity->groups) == 0)
        return 1;
    /* Even an unchanged list of groups takes CAP_SETGID, which naming oneself must not need. */
    return errno == EPERM && identity->uid == geteuid() && identity->gid == getegid() ? 0 : -1;
}

int identity_assume(const struct identity *identity)
{
    /* The kernel does this only on leaving root. Where the call fails, there is no such set. */
    if (identity->uid != geteuid())
        (void)prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0);
    if (set_groups(identity) < 0 ||
        syscall(ID_CALL(setresgid), identity->gid, identity->gid, identity->gid) < 0)
        return -1;
    return (int)syscall(ID_CALL(setresuid), identity->uid, identity->uid, identity->uid);
}

/* capget or capset. Of the six words, the first and the fourth are the effective set. */
static long call_capabilities(long call, uint32_t words[6])
{
    struct __user_cap_header_struct self = {_LINUX_CAPABILITY_VERSION_3, 0};

    return syscall(call, &self, words);
}

static int note_own(struct arena *arena, struct identity *own)
{
    int count = getgroups(0, NULL);
    gid_t *groups = count < 0 ? NULL : arena_alloc(arena, (size_t)count, sizeof *groups);

    if (!groups || getgroups(count, groups) < 0)
        return -1;
    *own = (struct identity){geteuid(), getegid(), groups, .group_count = (size_t)count};
    return 0;
}

/* Not setfsuid, which gVisor lacks. */
int identity_borrow(const struct identity *identity, struct arena *arena,
                    struct identity_loan *loan)
{
    if (!loan->own.groups && note_own(arena, &loan->own) < 0)
        return -1;
    /* Or a thread that is not root would lose its capabilities on the way back from root. */
    if (loan->own.uid != 0)
        (void)prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0);
    int groups = set_groups(identity);
    loan->open = true;
    loan->groups_changed = groups > 0;
    if (groups < 0 || syscall(ID_CALL(setresgid), -1, identity->gid, -1) < 0 ||
        syscall(ID_CALL(setresuid), -1, identity->uid, -1) < 0)
        return -1;
    /* The kernel takes capabilities away only on leaving root. */
    if (loan->own.uid == 0 || identity->uid == 0 || identity->uid == loan->own.uid)
        return 0;
    uint32_t none[6];
    if (call_capabilities(SYS_capget, loan->capabilities) < 0)
        return -1;
    memcpy(none, loan->capabilities, sizeof none);
    none[0] = none[3] = 0;
    loan->capabilities_changed = true;
    return (int)call_capabilities(SYS_capset, none);
}

void identity_return(struct identity_loan *loan)
{
    uint32_t now[6];

    if (!loan->open)
        return;
    /* Leaving root for its own user, a thread loses its effective set and has to take it up again.
     */
    bool was_root = geteuid() == 0 && loan->own.uid != 0;
    bool failed = syscall(ID_CALL(setresuid), -1, loan->own.uid, -1) < 0;
    if (was_root && call_capabilities(SYS_capget, now) == 0) {
        now[0] = now[1];
        now[3] = now[4];
        failed |= call_capabilities(SYS_capset, now) < 0;
    }
    if (loan->capabilities_changed)
        failed |= call_capabilities(SYS_capset, loan->capabilities) < 0;
    failed |= syscall(ID_CALL(setresgid), -1, loan->own.gid, -1) < 0;
    failed |= loan->groups_changed && set_groups(&loan->own) < 0;
    if (loan->own.uid != 0)
        (void)prctl(PR_SET_KEEPCAPS, 0, 0, 0, 0);
    /* A thread that is stuck as somebody else must not serve again. */
    if (failed)
        abort();
    /* Each change of user resets this, for the whole process. */
    (void)prctl(PR_SET_DUMPABLE, 0);
    loan->open = loan->capabilities_changed = false;
}
