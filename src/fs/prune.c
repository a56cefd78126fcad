#include "prune.h"

#include <fcntl.h>

#include "execd/fs/remove.h"

int prune_open(struct prune *prune, const struct fs *fs, int root, const char *path,
               struct globs exclude, const struct stat *spared, struct error *err)
{
    *prune = (struct prune){.spared = spared, .event = WALK_PASSED};
    return walk_open_at(&prune->walk, fs, root, ".", path,
                        &(struct walk_choice){.exclude = exclude}, err);
}

/* In a walk's order, where what is in a folder comes straight after it. libarchive ends one with a
 * slash. */
static int compare_paths(const char *walked, const char *member)
{
    for (; *walked && *walked == *member; walked++)
        member++;
    int left = *walked == '/' ? 1 : *walked ? (unsigned char)*walked + 1 : 0;
    int right = *member == '/' ? member[1] != '\0' : *member ? (unsigned char)*member + 1 : 0;
    return left - right;
}

static int take_entry(struct prune *prune, const struct member *same, struct error *err)
{
    struct walk *walk = &prune->walk;
    struct stat info;

    if (walk->type != DT_DIR) {
        /* No device is made, so only one that is still there can stand for it. */
        bool lost = same && (S_ISCHR(same->type) || S_ISBLK(same->type)) &&
                    (mode_t)DTTOIF(walk->type) != same->type;
        bool gone = (same && !lost) || unlinkat(walk->dir, walk->name, 0) == 0 || errno == ENOENT;
        return gone ? 0 : fs_errno(err, errno, "remove %s", walk->path);
    }
    int found = walk_stat(walk, &info, err);
    if (found > 0 && same_file(&info, prune->spared)) {
        walk_skip(walk);
        return same ? error_set(err, ERROR_CONFLICT, "%.300s is the daemon's state folder",
                                walk->path)
                    : 0;
    }
    if (found > 0 && (~info.st_mode & S_IRWXU))
        folder_open_up(walk->dir, walk->name);
    if (found > 0 && !prune->extra_level && !(same && same->type == S_IFDIR))
        prune->extra_level = walk_level(walk) + 1;
    return found;
}

static int leave_folder(struct prune *prune, struct error *err)
{
    const struct walk *walk = &prune->walk;

    if (!prune->extra_level)
        return 0;
    if (walk_level(walk) + 1 == prune->extra_level)
        prune->extra_level = 0;
    /* One stays if something excluded is in it, or something is mounted on it. */
    if (unlinkat(walk->dir, walk->name, AT_REMOVEDIR) == 0 || errno == ENOTEMPTY ||
        errno == EEXIST || errno == ENOENT || errno == EBUSY)
        return 0;
    return fs_errno(err, errno, "remove %s", walk->path);
}

int prune_up_to(struct prune *prune, const struct member *member, struct error *err)
{
    for (bool reached = false; prune->event != WALK_END; prune->event = WALK_PASSED) {
        if (reached && !prune->extra_level)
            return 0;
        if (prune->event == WALK_PASSED && (prune->event = walk_next(&prune->walk, err)) <= 0)
            return prune->event;
        if (prune->event == WALK_LEFT && leave_folder(prune, err) < 0)
            return -1;
        if (prune->event != WALK_ENTRY)
            continue;
        int order =
            member && !prune->extra_level ? compare_paths(prune->walk.relative, member->name) : -1;
        if (order > 0)
            return 0;
        reached |= order == 0;
        if (take_entry(prune, order == 0 ? member : NULL, err) < 0)
            return -1;
    }
    return 0;
}

void prune_done(struct prune *prune)
{
    walk_done(&prune->walk);
}
