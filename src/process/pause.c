/*
 * A shell with job control must not see its job stop, or it would take the terminal back. So
 * parents stop before their children, and continue after them.
 */
#include "pause.h"

#include <poll.h>
#include <signal.h>
#include <string.h>

#include "execd/base/clock.h"
#include "tree.h"

#define PATIENCE_MS 3000
#define PARENT_PATIENCE_MS 20

static bool is_stopped(const struct task *task)
{
    return task->state == 'T' || task->state == 't';
}

/* One that is in the kernel, such as the parent of a vfork, stops as it comes out. */
static bool can_run(const struct task *task)
{
    return !is_stopped(task) && !strchr("DZX", task->state);
}

static pid_t *find(const struct buf *list, pid_t id)
{
    for (size_t i = 0; i < list->len / sizeof id; i++) {
        if (((pid_t *)list->data)[i] == id)
            return (pid_t *)list->data + i;
    }
    return NULL;
}

static void wait_for_parent(const struct task *child, uint64_t give_up_at_ms)
{
    uint64_t deadline = min_of(clock_now_ms() + PARENT_PATIENCE_MS, give_up_at_ms);
    struct task parent;

    while (child->parent != getpid() && proc_task(child->parent, &parent) &&
           parent.session == child->session && can_run(&parent) && clock_now_ms() < deadline)
        (void)poll(NULL, 0, 1);
}

/* Returns 0 if nothing was left to stop, EAGAIN if there was, or another errno. */
static int stop_members(struct pause *pause, uint64_t mark, uint64_t give_up_at_ms)
{
    scoped_buf struct buf found = {0};
    struct tasks members = tree_members(mark, &found);
    int result = 0;

    for (const struct task *member = members.items; members.count--; member++) {
        bool known = find(&pause->groups, member->group);
        /* Not 't': a traced process is in that state at each call, and SIGCONT ends no real stop of
         * it. */
        if (!pause->active && member->state == 'T') {
            buf_add(&pause->left, &member->pid, sizeof member->pid);
            buf_add(&pause->shared, &member->group, sizeof member->group);
        }
        /* A zombie may be a process whose other threads live, or have been its group's all. */
        if (is_stopped(member) || (known && !can_run(member)) ||
            (member->state == 'Z' && member->threads <= 1))
            continue;
        if (!known) {
            buf_add(&pause->groups, &member->group, sizeof member->group);
            wait_for_parent(member, give_up_at_ms);
        }
        if (pause->groups.failed || pause->left.failed || pause->shared.failed)
            return ENOMEM;
        if (!tree_signal_group(member, SIGSTOP) && errno == EPERM)
            return EPERM;
        result = EAGAIN;
    }
    pause->active = true;
    return found.failed ? ENOMEM : result;
}

int pause_begin(struct pause *pause, uint64_t mark)
{
    uint64_t give_up_at_ms = clock_now_ms() + PATIENCE_MS;
    int errnum;

    errno = 0;
    if (!proc_usable())
        return errno_is_fault(errno) ? errno : ENOSYS;
    while ((errnum = stop_members(pause, mark, give_up_at_ms)) == EAGAIN &&
           clock_now_ms() < give_up_at_ms)
        (void)poll(NULL, 0, 1);
    pause->active = true;
    if (errnum)
        pause_end(pause, mark);
    return errnum == EAGAIN ? ETIMEDOUT : errnum;
}

/* Whoever is missed would stay stopped in a tree that is said to run. */
static struct tasks find_all(uint64_t mark, struct buf *found)
{
    uint64_t give_up_at_ms = clock_now_ms() + PATIENCE_MS;
    struct tasks members = tree_members(mark, found);

    while (found->failed && clock_now_ms() < give_up_at_ms) {
        (void)poll(NULL, 0, 1);
        buf_done(found);
        members = tree_members(mark, found);
    }
    return members;
}

void pause_end(struct pause *pause, uint64_t mark)
{
    scoped_buf struct buf found = {0};
    struct tasks members = pause->active ? find_all(mark, &found) : (struct tasks){0};
    size_t count = 0;

    /* One that was in setsid or setpgid as its group was signalled has stopped in a new group. */
    for (size_t i = 0; i < members.count; i++) {
        const struct task *member = &members.items[i];
        if (member->state == 'T' && !find(&pause->groups, member->group))
            buf_add(&pause->groups, &member->group, sizeof member->group);
    }
    /* A group goes on in one step, at its first member's place, unless a member is to stay. */
    for (size_t i = 0; i < members.count; i++) {
        pid_t *group = find(&pause->groups, members.items[i].group);
        if (!group || find(&pause->left, members.items[i].pid))
            continue;
        if (!find(&pause->shared, *group))
            *group = 0;
        members.items[count++] = members.items[i];
    }
    while (count--) {
        const struct task *member = &members.items[count];
        if (!find(&pause->shared, member->group))
            (void)tree_signal_group(member, SIGCONT);
        else if (tree_still_is(member))
            (void)kill(member->pid, SIGCONT);
    }
    pause_forget(pause);
}

void pause_forget(struct pause *pause)
{
    buf_done(&pause->groups);
    buf_done(&pause->left);
    buf_done(&pause->shared);
    *pause = (struct pause){0};
}
