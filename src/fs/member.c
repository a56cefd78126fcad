#include "member.h"

#include <fcntl.h>
#include <limits.h>
#include <search.h>
#include <string.h>

/* For the tree's node and the allocator. */
#define LINK_OVERHEAD_BYTES 64

struct linked {
    dev_t device;
    ino_t inode;
    char name[];
};

static int compare_linked(const void *left, const void *right)
{
    const struct linked *a = left, *b = right;

    if (a->device != b->device)
        return a->device < b->device ? -1 : 1;
    return (a->inode > b->inode) - (a->inode < b->inode);
}

static const char *find_earlier(const struct member_source *source)
{
    const struct linked key = {source->info.st_dev, source->info.st_ino};
    struct linked **found = tfind(&key, &source->linked, compare_linked);

    return found ? (*found)->name : NULL;
}

/* Fails for want of memory. Past the limit, further names of the file become copies. */
static int remember(struct member_source *source, const char *name)
{
    size_t size = sizeof(struct linked) + strlen(name) + 1;

    if (source->linked_bytes >= LINK_MEMORY_BYTES)
        return 0;
    struct linked *linked = malloc(size);
    if (!linked)
        return -1;
    *linked = (struct linked){source->info.st_dev, source->info.st_ino};
    (void)stpcpy(linked->name, name);
    source->linked_bytes += size + LINK_OVERHEAD_BYTES;
    struct linked **stored = tsearch(linked, &source->linked, compare_linked);
    if (!stored || *stored != linked)
        free(linked);
    return stored ? 0 : -1;
}

int member_read(struct member_source *source, struct walk *walk, struct member *member,
                struct error *err)
{
    const struct stat *info = &source->info;
    int found = walk_stat(walk, &source->info, err);

    close_fd(&source->fd);
    if (found <= 0)
        return found;
    *member = (struct member){walk->relative, .type = info->st_mode & S_IFMT};
    if (member->type == S_IFLNK) {
        char *target = buf_reserve(&source->target, PATH_MAX);
        ssize_t len = target ? readlinkat(walk->dir, walk->name, target, PATH_MAX - 1) : -1;
        if (len < 0)
            return walk_excuse(walk, errno == EINVAL ? ENOENT : errno, err);
        target[len] = '\0';
        member->target = target;
    } else if (member->type == S_IFREG &&
               !(member->same_as = info->st_nlink > 1 ? find_earlier(source) : NULL)) {
        source->fd = fs_open(walk->dir, walk->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
        if (source->fd < 0 || fstat(source->fd, &source->info) < 0)
            return walk_excuse(walk, errno, err);
        if (!S_ISREG(info->st_mode))
            return 0;
        member->size = (uint64_t)info->st_size;
        if (info->st_nlink > 1 && remember(source, member->name) < 0)
            return error_no_memory(err);
    }
    member->attributes = (struct attributes){info->st_uid, info->st_gid, info->st_mode & 07777};
    member->modified = info->st_mtim;
    member->device = info->st_rdev;
    return 1;
}

void member_source_done(struct member_source *source)
{
    close_fd(&source->fd);
    buf_done(&source->target);
    tdestroy(source->linked, free);
    source->linked = NULL;
}
