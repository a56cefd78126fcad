#include "execd/fs/move.h"

#include <fcntl.h>
#include <stdio.h>

#include "execd/base/journal.h"
#include "execd/fs/reader.h"
#include "execd/fs/remove.h"
#include "name_lock.h"
#include "plant.h"

struct move {
    const struct fs *fs;
    const struct place *from;
    struct place *to;
    bool overwrite;
    struct temp temp;
    struct stat copy; /* what `temp` is */
    uint64_t copied;  /* the fingerprint of what is in it */
};

static int failed(const struct move *move, int errnum, struct error *err)
{
    /* One kind of thing in the way of another. */
    bool clash = errnum == EISDIR || errnum == ENOTDIR;

    (void)fs_errno(err, errnum, "move %.140s to %.140s", move->from->path, move->to->path);
    err->code = clash ? ERROR_CONFLICT : err->code;
    return -1;
}

/* Like mv: only root keeps others' ownership, and setuid goes with it. */
static struct attributes attributes_of(const struct stat *info)
{
    if (geteuid() == 0)
        return (struct attributes){info->st_uid, info->st_gid, info->st_mode & 07777};
    return (struct attributes){NOT_SET, NOT_SET,
                               info->st_mode & (info->st_uid == geteuid() ? 07777 : 01777)};
}

/* Summed over a tree, it tells whether anything has come, gone or been written. */
static uint64_t fingerprint(const struct stat *info)
{
    const uint64_t parts[] = {info->st_ino, (uint64_t)info->st_size, (uint64_t)info->st_ctim.tv_sec,
                              (uint64_t)info->st_ctim.tv_nsec};
    uint64_t hash = 0;

    for (size_t i = 0; i < COUNT_OF(parts); i++)
        hash = (hash ^ hash >> 29 ^ parts[i]) * UINT64_C(0x9E3779B97F4A7C15);
    return hash;
}

static int into_itself(const struct move *move, struct error *err)
{
    return error_invalid(err, "%.200s cannot be moved into itself", move->from->path);
}

static int copy_entry(const struct move *move, struct plant *plant, struct member_source *source,
                      struct walk *walk, uint64_t *sum, struct error *err)
{
    struct member member;
    int result = member_read(source, walk, &member, err);

    if (result <= 0)
        return result;
    /* Through a second mount. */
    if (same_file(&source->info, &move->copy))
        return into_itself(move, err);
    *sum += fingerprint(&source->info);
    member.attributes = attributes_of(&source->info);
    if ((result = plant_add(plant, &member, err)) <= 0)
        return result;
    return draft_copy(&plant->draft, source->fd, err) < 0 ? -1 : draft_commit(&plant->draft, err);
}

/* Walks the source for its fingerprint, and with a plant copies it too. */
static int go_through(const struct move *move, struct plant *plant, uint64_t *sum,
                      struct error *err)
{
    __attribute__((cleanup(walk_done))) struct walk walk = {0};
    __attribute__((cleanup(member_source_done))) struct member_source source = {.fd = -1};
    const struct place *from = move->from;
    struct stat info;
    int event, found;

    if (walk_open_at(&walk, move->fs, from->dir, from->name, from->path, &(struct walk_choice){0},
                     err) < 0)
        return -1;
    while ((event = walk_next(&walk, err)) > 0) {
        if (event != WALK_ENTRY)
            continue;
        found = plant ? copy_entry(move, plant, &source, &walk, sum, err)
                      : walk_stat(&walk, &info, err);
        if (found < 0)
            return -1;
        *sum += found && !plant ? fingerprint(&info) : 0;
    }
    return event;
}

static int check_unchanged(const struct move *move, struct error *err)
{
    const struct place *from = move->from;
    uint64_t inside = 0;
    struct stat now;

    if (S_ISDIR(from->info.st_mode) && go_through(move, NULL, &inside, err) < 0)
        return -1;
    bool gone = fstatat(from->dir, from->name, &now, AT_SYMLINK_NOFOLLOW) < 0;
    if (gone && errno_is_fault(errno))
        return failed(move, errno, err);
    if (gone || inside != move->copied || fingerprint(&now) != fingerprint(&from->info))
        return error_set(err, ERROR_CONFLICT, "%.300s changed while it was being copied; it stays",
                         from->path);
    return 0;
}

static int copy_folder(struct move *move, struct error *err)
{
    __attribute__((cleanup(plant_done))) struct plant plant = {0};
    const struct timespec times[] = {move->from->info.st_atim, move->from->info.st_mtim};

    if (temp_open_folder(&move->temp, move->fs, move->to->dir) < 0 ||
        fstat(move->temp.fd, &move->copy) < 0)
        return failed(move, errno, err);
    if (plant_open(&plant, move->fs, move->temp.fd, err) < 0 ||
        go_through(move, &plant, &move->copied, err) < 0 || plant_finish(&plant, err) < 0)
        return -1;
    if (attributes_set(move->temp.fd, attributes_of(&move->from->info)) < 0 ||
        futimens(move->temp.fd, times) < 0 || (syncfs(move->temp.fd) < 0 && errno != ENOSYS))
        return failed(move, errno, err);
    if (check_unchanged(move, err) < 0)
        return -1;
    if (temp_publish(&move->temp, move->fs, move->to->dir, move->to->name, move->overwrite) < 0)
        return failed(move, errno, err);
    return 0;
}

static int copy_file(const struct move *move, struct error *err)
{
    __attribute__((cleanup(draft_done))) struct draft draft = {0};
    scoped_place struct place place = PLACE_NONE;
    const struct place *from = move->from;
    struct stat info;
    scoped_fd int fd = reader_open(from->dir, from->name, from->path, &info, err);
    struct draft_options options = {attributes_of(&from->info),
                                    0600,
                                    .sync = true,
                                    .if_none_match = move->overwrite ? NULL : "*",
                                    .supplant = true,
                                    .modified = from->info.st_mtim};

    if (fd < 0 || place_at(&place, move->to->dir, move->to->name, move->to->path, err) < 0 ||
        draft_open(&draft, move->fs, &place, &options, err) < 0 ||
        draft_copy(&draft, fd, err) < 0 || draft_sync(&draft, err) < 0 ||
        check_unchanged(move, err) < 0 || draft_commit(&draft, err) < 0)
        return err->code == ERROR_PRECONDITION_FAILED ? failed(move, EEXIST, err) : -1;
    return 0;
}

/* A link, FIFO, socket or device. */
static int copy_special(const struct move *move, struct error *err)
{
    __attribute__((cleanup(plant_done))) struct plant plant = {0};
    const struct stat *info = &move->from->info;
    char target[PATH_MAX] = "";
    struct member member = {move->to->name, info->st_mode & S_IFMT, attributes_of(info),
                            info->st_mtim,  info->st_rdev,          .target = target};

    if (member.type == S_IFLNK &&
        readlinkat(move->from->dir, move->from->name, target, sizeof target - 1) < 0)
        return failed(move, errno, err);
    if (plant_open(&plant, move->fs, move->to->dir, err) < 0)
        return -1;
    plant.exclusive = !move->overwrite;
    return plant_add(&plant, &member, err);
}

/* To stop now would leave two. The daemon's own writers of that name wait, so that none is lost. */
static int remove_source(const struct move *move, struct error *err)
{
    __attribute__((cleanup(name_lock_release))) struct name_lock lock = {0};
    struct fs to_the_end = fs_uncancelled(move->fs);
    const struct place *from = move->from;

    if (place_sync(move->to) < 0)
        return failed(move, errno, err);
    struct move rest = *move;
    rest.fs = &to_the_end;
    if (name_lock_take(&lock, &to_the_end, from, err) < 0 || check_unchanged(&rest, err) < 0)
        return -1;
    return remove_tree(&to_the_end, from->dir, from->name, from->path, err);
}

static int move_by_copy(struct move *move, struct error *err)
{
    const struct place *from = move->from, *to = move->to;
    bool is_dir = S_ISDIR(from->info.st_mode);
    struct stat folder;

    /* What a rename would have refused, before anything is copied. */
    if (to->exists && is_dir != S_ISDIR(to->info.st_mode))
        return failed(move, is_dir ? ENOTDIR : EISDIR, err);
    if (is_dir && fstat(from->dir, &folder) == 0 && folder.st_dev != from->info.st_dev)
        return failed(move, EBUSY, err);
    int copied = is_dir                        ? copy_folder(move, err)
                 : S_ISREG(from->info.st_mode) ? copy_file(move, err)
                                               : copy_special(move, err);
    temp_done(&move->temp, move->fs);
    if (copied < 0)
        return -1;
    return remove_source(move, err) < 0
               ? error_wrap(err, "%.200s is made, but the source remains", to->path)
               : 0;
}

/* A link onto what it leads to would destroy that, and so would a copy between two mounts. */
static bool is_onto_itself(const struct place *from, const struct place *to)
{
    struct stat followed;

    return to->exists &&
           (same_file(&from->info, &to->info) ||
            (fstatat(from->dir, from->name, &followed, 0) == 0 && same_file(&followed, &to->info)));
}

int move_place(const struct fs *fs, const struct place *from, struct place *to, bool overwrite,
               struct error *err)
{
    struct move move = {fs, from, to, overwrite, .temp = TEMP_NONE};

    if (place_may_unlink(fs, from, err) < 0 || place_may_unlink(fs, to, err) < 0)
        return -1;
    if (to->exists && !overwrite)
        return failed(&move, EEXIST, err);
    int inside = S_ISDIR(from->info.st_mode) ? place_lies_in(to, &from->info, err) : 0;
    if (inside)
        return inside < 0 ? -1 : into_itself(&move, err);
    if (is_onto_itself(from, to))
        return error_invalid(err, "%.200s and %.200s are the same file", from->path, to->path);
    /* Before anything is made or copied. */
    if (fs_check_access(from->dir, ".", W_OK) < 0 && errno != ENOSYS)
        return failed(&move, errno, err);
    if (place_make_parents(to, NO_ATTRIBUTES, err) < 0)
        return -1;
    if ((overwrite ? renameat : rename_exclusive)(from->dir, from->name, to->dir, to->name) < 0 &&
        (errno == EXDEV ? move_by_copy(&move, err) : failed(&move, errno, err)) < 0)
        return -1;
    journal_add("file.move", {"from", .text = from->path}, {"path", .text = to->path});
    if (place_refresh(to, err) < 0)
        return -1;
    /* Somebody has moved it on already. */
    if (!to->exists)
        to->info = from->info;
    return 0;
}
