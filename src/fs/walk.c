#include "execd/fs/walk.h"

#include <fcntl.h>
#include <string.h>

#include "folder.h"

struct level {
    struct trail_step step;
    struct folder folder;
    size_t path_len;
};

/* Takes `fd`. */
static int push(struct walk *walk, int fd, struct error *err)
{
    struct level *level = trail_push(&walk->trail, fd);

    if (!level)
        return error_no_memory(err);
    level->path_len = walk->text.len;
    return 0;
}

static int begin(struct walk *walk, const struct fs *fs, int fd, const char *path,
                 const struct walk_choice *choice, struct error *err)
{
    *walk = (struct walk){.fs = fs, .choice = *choice, .trail.frame_size = sizeof(struct level)};
    buf_add_string(&walk->text, strcmp(path, "/") == 0 ? "" : path);
    walk->root_len = walk->text.len;
    return push(walk, fd, err);
}

int walk_choose(struct walk_choice *choice, struct arena *arena, struct strings glob,
                struct strings exclude, struct error *err)
{
    choice->skip_unreadable = true;
    if (globs_compile(arena, glob, &choice->include, err) < 0)
        return error_wrap(err, "glob");
    if (globs_compile(arena, exclude, &choice->exclude, err) < 0)
        return error_wrap(err, "exclude");
    return 0;
}

int walk_open(struct walk *walk, const struct fs *fs, const char *path,
              const struct walk_choice *choice, struct error *err)
{
    int fd = fs_open(AT_FDCWD, path, O_RDONLY | O_DIRECTORY), errnum = errno;

    if (fd >= 0)
        return begin(walk, fs, fd, path, choice, err);
    scoped_fd int other = errnum == ENOTDIR ? fs_open(AT_FDCWD, path, O_PATH) : -1;
    return other >= 0 ? error_invalid(err, "%.300s is not a directory", path)
                      : fs_errno(err, errnum, "open %s", path);
}

int walk_open_at(struct walk *walk, const struct fs *fs, int dir, const char *name,
                 const char *path, const struct walk_choice *choice, struct error *err)
{
    int fd = fs_open(dir, name, OPEN_FOLDER);

    return fd < 0 ? fs_errno(err, errno, "open %s", path) : begin(walk, fs, fd, path, choice, err);
}

int walk_excuse(struct walk *walk, int errnum, struct error *err)
{
    if (fs_vanished(errnum))
        return 0;
    (void)fs_errno(err, errnum, "read %s", walk->path);
    if (!walk->choice.skip_unreadable || errno_is_fault(errnum) || errnum == ECANCELED)
        return -1;
    walk->unreadable++;
    return 0;
}

int walk_stat(struct walk *walk, struct stat *info, struct error *err)
{
    if (fstatat(walk->dir, walk->name, info, AT_SYMLINK_NOFOLLOW) == 0)
        return 1;
    return walk_excuse(walk, errno, err);
}

/* Points the walk at the last name in its text, which lies in the last folder of its trail. */
static int show(struct walk *walk, unsigned char type, struct error *err)
{
    const struct level *level = trail_frame(&walk->trail, 0);

    if (!(walk->path = buf_string(&walk->text)))
        return error_no_memory(err);
    walk->dir = level->step.fd;
    walk->name = walk->path + level->path_len + 1;
    walk->relative = walk->path + walk->root_len + 1;
    walk->type = type;
    return 0;
}

static int leave(struct walk *walk, struct error *err)
{
    struct level *level = trail_frame(&walk->trail, 0);

    if (trail_reach_parent(&walk->trail) < 0)
        return errno_is_fault(errno)
                   ? fs_errno(err, errno, "leave %s", walk->path)
                   : error_set(err, ERROR_CONFLICT,
                               "%.300s was moved or closed while it was being read", walk->path);
    folder_done(&level->folder);
    trail_pop(&walk->trail);
    if (!walk->trail.depth)
        return WALK_END;
    return show(walk, DT_DIR, err) < 0 ? -1 : WALK_LEFT;
}

static int arrive(struct walk *walk, const char *record, struct error *err)
{
    const struct walk_choice *choice = &walk->choice;
    struct stat info;

    buf_add_char(&walk->text, '/');
    buf_add_string(&walk->text, record + 1);
    if (show(walk, (unsigned char)*record, err) < 0)
        return -1;
    if (walk->type == DT_UNKNOWN) {
        int found = walk_stat(walk, &info, err);
        if (found <= 0)
            return found < 0 ? -1 : WALK_PASSED;
        walk->type = IFTODT(info.st_mode);
    }
    bool is_dir = walk->type == DT_DIR;
    if (globs_match(&choice->exclude, walk->relative, is_dir))
        return WALK_PASSED;
    walk->enter = is_dir && (!choice->depth || walk->trail.depth < choice->depth);
    return !choice->include.count || globs_match(&choice->include, walk->relative, is_dir)
               ? WALK_ENTRY
               : WALK_PASSED;
}

int walk_next(struct walk *walk, struct error *err)
{
    const char *record;

    if (!walk->trail.depth)
        return WALK_END;
    if (fs_go_on(walk->fs, err) < 0)
        return -1;
    if (walk->enter) {
        int fd = fs_open(walk->dir, walk->name, OPEN_FOLDER);
        walk->enter = false;
        if (fd < 0)
            return walk_excuse(walk, errno, err) < 0 ? -1 : WALK_LEFT;
        if (push(walk, fd, err) < 0)
            return -1;
    }
    struct level *level = trail_frame(&walk->trail, 0);
    int errnum = folder_next(&level->folder, walk->fs, level->step.fd, &record);
    walk->text.len = level->path_len;
    if (!(walk->path = buf_string(&walk->text)))
        return error_no_memory(err);
    if (errnum && walk_excuse(walk, errnum, err) < 0)
        return -1;
    return record ? arrive(walk, record, err) : leave(walk, err);
}

int walk_next_stat(struct walk *walk, struct stat *info, struct error *err)
{
    int event = walk_next(walk, err), found = event == WALK_ENTRY ? walk_stat(walk, info, err) : 1;

    return found < 0 ? -1 : found ? event : WALK_PASSED;
}

void walk_skip(struct walk *walk)
{
    walk->enter = false;
}

size_t walk_level(const struct walk *walk)
{
    return walk->trail.depth - 1;
}

void walk_done(struct walk *walk)
{
    for (size_t up = 0; up < walk->trail.depth; up++)
        folder_done(&((struct level *)trail_frame(&walk->trail, up))->folder);
    trail_done(&walk->trail);
    buf_done(&walk->text);
}
