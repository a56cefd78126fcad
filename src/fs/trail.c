#include "execd/fs/trail.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "execd/base/util.h"

#define OPEN_STEPS 12

void *trail_frame(const struct trail *trail, size_t up)
{
    return trail->frames.data + (trail->depth - 1 - up) * trail->frame_size;
}

void *trail_push(struct trail *trail, int fd)
{
    struct trail_step *step = (struct trail_step *)buf_reserve(&trail->frames, trail->frame_size);
    struct stat info;

    if (!step) {
        close_fd(&fd);
        return NULL;
    }
    memset(step, 0, trail->frame_size);
    step->fd = fd;
    trail->frames.len += trail->frame_size;
    trail->depth++;
    struct trail_step *far = trail->depth > OPEN_STEPS ? trail_frame(trail, OPEN_STEPS) : NULL;
    if (far && far->fd >= 0 && fstat(far->fd, &info) == 0) {
        close_fd(&far->fd);
        *far = (struct trail_step){-1, info.st_dev, info.st_ino};
    }
    return step;
}

int trail_reach_parent(struct trail *trail)
{
    struct trail_step *last = trail_frame(trail, 0);
    struct trail_step *parent = trail->depth > 1 ? trail_frame(trail, 1) : NULL;
    struct stat info;

    if (!parent || parent->fd >= 0)
        return 0;
    scoped_fd int fd = openat(last->fd, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &info) < 0)
        return -1;
    errno = ESTALE;
    if (info.st_dev != parent->device || info.st_ino != parent->inode)
        return -1;
    parent->fd = move_fd(&fd);
    return 0;
}

void trail_pop(struct trail *trail)
{
    close_fd(&((struct trail_step *)trail_frame(trail, 0))->fd);
    trail->frames.len -= trail->frame_size;
    trail->depth--;
}

void trail_done(struct trail *trail)
{
    while (trail->depth)
        trail_pop(trail);
    buf_done(&trail->frames);
}
