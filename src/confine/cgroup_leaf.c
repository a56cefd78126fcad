/*
 * In version 2, a cgroup whose children use controllers can hold no process itself, the machine's
 * root aside. So the first limit moves what is in the daemon's cgroup into a leaf beside the
 * commands' cgroups. Others' processes are moved only at the top of a cgroup namespace, which is a
 * container's own.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

#include "cgroup_internal.h"
#include "execd/base/fd.h"
#include "execd/base/proc.h"

/* Each round moves what was forked during the last. */
#define MAX_ROUNDS 50
#define MAX_GENERATIONS 4096

static bool descends_from(pid_t pid, pid_t ancestor)
{
    struct task task;

    for (int i = 0; i < MAX_GENERATIONS && pid > 0 && pid != ancestor; i++) {
        /* What has gone is in nobody's way. */
        if (!proc_task(pid, &task))
            return kill(pid, 0) < 0 && errno == ESRCH;
        pid = task.parent;
    }
    return pid == ancestor;
}

/* Unless `owner` is 0, moves nothing if a member is not that process or its descendant. */
static int move_members(int from, int to, pid_t owner, struct error *err)
{
    scoped_buf struct buf members = {0};

    if (cgroup_members(from, &members, err) < 0)
        return -1;
    const pid_t *pids = (pid_t *)members.data;
    size_t count = members.len / sizeof(pid_t);
    for (size_t i = 0; owner && i < count; i++) {
        if (!descends_from(pids[i], owner))
            return error_set(err, ERROR_UNSUPPORTED,
                             "process %d shares the daemon's cgroup, and version 2 needs it empty; "
                             "start the daemon in a cgroup of its own",
                             pids[i]);
    }
    for (size_t i = 0; i < count; i++) {
        char text[16];
        (void)snprintf(text, sizeof text, "%d", pids[i]);
        if (fd_write_text(to, "cgroup.procs", text) < 0 && errno != ESRCH)
            return error_errno(err, errno, "move process %d", pids[i]);
    }
    return 0;
}

static bool file_lists(int dir, const char *name, const char *word)
{
    char text[256];

    return fd_read_text(dir, name, text, sizeof text) == 0 && cgroup_lists(text, " \n", word);
}

static int switch_controller(int home, char sign, const char *controller)
{
    char text[32];

    (void)snprintf(text, sizeof text, "%c%s", sign, controller);
    return fd_write_text(home, "cgroup.subtree_control", text);
}

/* Runs in a keeper, whose parent is the daemon. */
static int vacate(int home, bool is_top, struct error *err)
{
    char left[2] = "?";

    if (mkdirat(home, CGROUP_LEAF, 0755) < 0 && errno != EEXIST)
        return error_errno(err, errno, "make a cgroup");
    scoped_fd int leaf = cgroup_open(home, CGROUP_LEAF);
    if (leaf < 0)
        return error_errno(err, errno, "open " CGROUP_LEAF);
    for (int round = 0; round < MAX_ROUNDS; round++) {
        if (move_members(home, leaf, is_top ? 0 : getppid(), err) < 0) {
            (void)unlinkat(home, CGROUP_LEAF, AT_REMOVEDIR);
            return -1;
        }
        if (fd_read_text(home, "cgroup.procs", left, sizeof left) == 0 && !*left)
            return 0;
    }
    return error_set(err, ERROR_UNSUPPORTED, "it holds processes that cannot be moved");
}

int cgroup_delegate(int home, bool is_top, const char *controller, struct error *err)
{
    bool is_machines_root = faccessat(home, "cgroup.type", F_OK, 0) < 0;

    if (file_lists(home, "cgroup.subtree_control", controller))
        return 0;
    if (!file_lists(home, "cgroup.controllers", controller))
        return error_set(err, ERROR_UNSUPPORTED, "the %s controller is not delegated to it",
                         controller);
    /* Always first: with processes there, the kernel would take cpu or pids for thread mode. */
    if (!is_machines_root && vacate(home, is_top, err) < 0)
        return -1;
    if (switch_controller(home, '+', controller) < 0)
        return error_errno(err, errno, "enable the %s controller", controller);
    return 0;
}

static void restore(const char *path)
{
    scoped_fd int home = cgroup_open(AT_FDCWD, path);
    scoped_fd int leaf = cgroup_open(home, CGROUP_LEAF);
    struct error ignored;

    /* Another daemon that is idle just now will make room again. */
    if (leaf < 0 || cgroup_has_children(home, CGROUP_LEAF))
        return;
    for (int i = 0; i < LIMIT_COUNT; i++)
        (void)switch_controller(home, '-', cgroup_controllers[i]);
    for (int round = 0; round < MAX_ROUNDS; round++) {
        if (move_members(leaf, home, 0, &ignored) < 0 ||
            unlinkat(home, CGROUP_LEAF, AT_REMOVEDIR) == 0)
            return;
    }
}

void cgroup_restore_homes(const struct cgroup_home homes[LIMIT_COUNT])
{
    for (int i = 0; i < LIMIT_COUNT; i++) {
        if (homes[i].version == 2)
            restore(homes[i].path);
    }
}
