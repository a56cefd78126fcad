#include "execd/fs/remove.h"

#include <fcntl.h>

#include "execd/fs/walk.h"

/* Go's module cache and unpacked archives have folders that their owner cannot write. */
static int unlink_inside(const struct walk *walk, int flags)
{
    struct stat info;

    if (unlinkat(walk->dir, walk->name, flags) == 0 || errno == ENOENT)
        return 0;
    int errnum = errno;
    if (errnum == EACCES && fstat(walk->dir, &info) == 0 && !(info.st_mode & S_IWUSR) &&
        fchmod(walk->dir, info.st_mode | S_IRWXU) == 0)
        return unlinkat(walk->dir, walk->name, flags);
    errno = errnum;
    return -1;
}

int remove_tree(const struct fs *fs, int dir, const char *name, const char *path, struct error *err)
{
    __attribute__((cleanup(walk_done))) struct walk walk = {0};
    /* What cannot be read may be empty. If not, removing it says so. */
    const struct walk_choice all = {.skip_unreadable = true};
    int event;

    if (unlinkat(dir, name, AT_REMOVEDIR) == 0 || (errno == ENOTDIR && unlinkat(dir, name, 0) == 0))
        return 0;
    /* A folder that could not go even when empty is left whole. A mount point is emptied. */
    if (errno != ENOTEMPTY && errno != EEXIST && errno != EBUSY)
        return fs_errno(err, errno, "remove %s", path);
    if (walk_open_at(&walk, fs, dir, name, path, &all, err) < 0)
        return -1;
    while ((event = walk_next(&walk, err)) > 0) {
        bool due = event == WALK_LEFT || (event == WALK_ENTRY && walk.type != DT_DIR);
        if (due && unlink_inside(&walk, event == WALK_LEFT ? AT_REMOVEDIR : 0) < 0)
            return fs_errno(err, errno, "remove %s", walk.path);
    }
    if (event == WALK_END && unlinkat(dir, name, AT_REMOVEDIR) < 0 && errno != ENOENT)
        return fs_errno(err, errno, "remove %s", path);
    return event;
}

int remove_place(const struct fs *fs, const struct place *place, bool recursive, struct error *err)
{
    bool is_dir = S_ISDIR(place->info.st_mode);

    if (place_may_unlink(fs, place, err) < 0)
        return -1;
    if (is_dir && recursive)
        return remove_tree(fs, place->dir, place->name, place->path, err);
    if (unlinkat(place->dir, place->name, is_dir ? AT_REMOVEDIR : 0) < 0)
        return fs_errno(err, errno, "remove %s", place->path);
    return 0;
}
