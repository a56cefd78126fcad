#include "execd/fs/remove.h"

#include <fcntl.h>

#include "execd/base/journal.h"
#include "execd/fs/etag.h"
#include "execd/fs/walk.h"
#include "name_lock.h"

void folder_open_up(int dir, const char *name)
{
    scoped_fd int fd = attributes_open(dir, name);
    struct stat info;

    if (fd >= 0 && fstat(fd, &info) == 0 && S_ISDIR(info.st_mode) && info.st_uid == geteuid() &&
        (~info.st_mode & S_IRWXU))
        (void)attributes_set(
            fd, (struct attributes){NOT_SET, NOT_SET, (info.st_mode & 07777) | S_IRWXU});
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
    folder_open_up(dir, name);
    if (walk_open_at(&walk, fs, dir, name, path, &all, err) < 0)
        return -1;
    while ((event = walk_next(&walk, err)) > 0) {
        if (event == WALK_ENTRY && walk.type == DT_DIR)
            folder_open_up(walk.dir, walk.name);
        else if (event != WALK_PASSED &&
                 unlinkat(walk.dir, walk.name, event == WALK_LEFT ? AT_REMOVEDIR : 0) < 0 &&
                 errno != ENOENT)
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
    if (is_dir && recursive) {
        if (remove_tree(fs, place->dir, place->name, place->path, err) < 0)
            return -1;
    } else if (unlinkat(place->dir, place->name, is_dir ? AT_REMOVEDIR : 0) < 0) {
        return fs_errno(err, errno, "remove %s", place->path);
    }
    journal_add("file.delete", {"path", .text = place->path});
    return 0;
}

int remove_place_if(const struct fs *fs, struct place *place, bool recursive, const char *if_match,
                    struct error *err)
{
    __attribute__((cleanup(name_lock_release))) struct name_lock lock = {0};

    if (if_match &&
        (name_lock_take(&lock, fs, place, err) < 0 || place_refresh(place, err) < 0 ||
         etag_check_match(if_match, place->path, place->exists ? &place->info : NULL, err) < 0))
        return -1;
    return remove_place(fs, place, recursive, err);
}
