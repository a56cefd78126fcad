#include "plant.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

/* A folder gets its mode and time when it is left: adding to it needs the one and moves the other.
 */
struct level {
    struct trail_step step;
    size_t path_len;
    bool dressed;
    struct attributes attributes;
    struct timespec modified;
};

static int failed(const struct plant *plant, int errnum, struct error *err)
{
    (void)fs_errno(err, errnum, "make %s", plant->name.data);
    /* Not found would be taken to mean the route's path. */
    if (err->code == ERROR_NOT_FOUND)
        err->code = ERROR_CONFLICT;
    return -1;
}

static struct level *last_level(const struct plant *plant)
{
    return trail_frame(&plant->trail, 0);
}

static int push(struct plant *plant, int fd, struct error *err)
{
    struct level *level = trail_push(&plant->trail, fd);

    if (!level || !buf_string(&plant->folder))
        return error_no_memory(err);
    level->path_len = plant->folder.len;
    return 0;
}

int plant_open(struct plant *plant, const struct fs *fs, int root, struct error *err)
{
    int fd = fcntl(root, F_DUPFD_CLOEXEC, 0);

    *plant = (struct plant){
        .fs = fs, .root = root, .file = -1, .trail.frame_size = sizeof(struct level)};
    plant->began = time(NULL) - 1;
    return fd < 0 ? error_errno(err, errno, "open the folder") : push(plant, fd, err);
}

static int leave(struct plant *plant, struct error *err)
{
    const struct level *level = last_level(plant);
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, level->modified};
    int fault = 0;

    if (trail_reach_parent(&plant->trail) < 0)
        return errno_is_fault(errno)
                   ? failed(plant, errno, err)
                   : error_set(err, ERROR_CONFLICT, "%.300s was moved while it was being filled",
                               plant->folder.data);
    /* One that was there may be somebody else's, and stays as it is. */
    if (level->dressed) {
        if (futimens(level->step.fd, times) < 0 && errno_is_fault(errno))
            fault = errno;
        if (attributes_set(level->step.fd, level->attributes) < 0) {
            fault = errno_is_fault(errno) ? errno : fault;
            plant->unowned += level->attributes.uid != NOT_SET && level->attributes.gid != NOT_SET;
        }
    }
    trail_pop(&plant->trail);
    plant->folder.len = plant->trail.depth ? last_level(plant)->path_len : 0;
    return fault ? fs_errno(err, fault, "set a folder's mode, owner or time") : 0;
}

/* Opens a folder that is there. One that has just been left must not lose what it was given. */
static int enter(struct plant *plant, const char *name, bool named, struct error *err)
{
    int dir = last_level(plant)->step.fd, fd = fs_open(dir, name, OPEN_FOLDER), errnum = errno;
    struct stat info;

    if (fd < 0 && fstatat(dir, name, &info, AT_SYMLINK_NOFOLLOW) == 0 && S_ISLNK(info.st_mode))
        return error_invalid(err, "%.300s leads through a symbolic link", plant->name.data);
    if (fd < 0)
        return failed(plant, errnum, err);
    buf_add_string(&plant->folder, name);
    buf_add_char(&plant->folder, '/');
    if (push(plant, fd, err) < 0)
        return -1;
    if (fstat(fd, &info) < 0)
        return failed(plant, errno, err);
    if (!named && info.st_ctim.tv_sec < plant->began)
        return 0;
    struct level *level = last_level(plant);
    level->dressed = true;
    level->attributes = (struct attributes){NOT_SET, NOT_SET, info.st_mode & 07777};
    level->modified = info.st_mtim;
    if (!(info.st_mode & S_IWUSR))
        (void)fchmod(fd, info.st_mode | S_IRWXU);
    return 0;
}

/* Moves to the folder that the first `len` bytes of the name are, with their slash. */
static int go_to(struct plant *plant, size_t len, struct error *err)
{
    char *name = plant->name.data;

    while (plant->folder.len > len || memcmp(plant->folder.data, name, plant->folder.len) != 0) {
        if (leave(plant, err) < 0)
            return -1;
    }
    while (plant->folder.len < len) {
        const char *at = name + plant->folder.len;
        scoped_mem char *part = strndup(at, strcspn(at, "/"));
        if (!part || (mkdirat(last_level(plant)->step.fd, part, 0777) < 0 && errno != EEXIST))
            return failed(plant, errno, err);
        if (enter(plant, part, false, err) < 0)
            return -1;
    }
    return 0;
}

/* Without empty parts and dots. */
static int tidy_name(const char *name, struct buf *out, struct error *err)
{
    out->len = 0;
    for (const char *at = name; *(at += strspn(at, "/")); at += strcspn(at, "/")) {
        size_t len = strcspn(at, "/");
        if (len == 2 && memcmp(at, "..", 2) == 0)
            return error_invalid(err, "%.300s has a .. in it", name);
        if (len == 1 && *at == '.')
            continue;
        buf_add(out, "/", out->len > 0);
        buf_add(out, at, len);
    }
    return buf_string(out) ? 0 : error_no_memory(err);
}

static size_t folder_length(const struct buf *name)
{
    const char *slash = strrchr(name->data, '/');

    return slash ? (size_t)(slash - name->data) + 1 : 0;
}

/* Only an empty folder gives way. Returns -1 with errno set. */
static int clear(const struct place *place)
{
    if (!place->exists)
        return 0;
    return unlinkat(place->dir, place->name, S_ISDIR(place->info.st_mode) ? AT_REMOVEDIR : 0);
}

static int add_folder(struct plant *plant, const struct place *place, const struct member *member,
                      struct error *err)
{
    if (!(place->exists && S_ISDIR(place->info.st_mode)) &&
        (clear(place) < 0 || (mkdirat(place->dir, place->name, 0700) < 0 && errno != EEXIST)))
        return failed(plant, errno, err);
    if (enter(plant, place->name, true, err) < 0)
        return -1;
    last_level(plant)->attributes = member->attributes;
    last_level(plant)->modified = member->modified;
    return 0;
}

/* What replaces something is made under another name first, so that a failure takes nothing away.
 */
static const char *name_to_make(const struct place *place, char temp[TEMP_NAME_SIZE],
                                struct error *err)
{
    if (!place->exists)
        return place->name;
    return temp_name_unlocked(temp, err) < 0 ? NULL : temp;
}

/* After a call that has failed. */
static int take_back(const struct plant *plant, const struct place *place, const char *made,
                     struct error *err)
{
    (void)failed(plant, errno, err);
    (void)unlinkat(place->dir, made, 0);
    return -1;
}

static int put_in_place(const struct plant *plant, const struct place *place, const char *made,
                        struct error *err)
{
    if (!place->exists || ((!S_ISDIR(place->info.st_mode) || clear(place) == 0) &&
                           renameat(place->dir, made, place->dir, place->name) == 0))
        return 0;
    return take_back(plant, place, made, err);
}

static int add_hard_link(struct plant *plant, const struct place *place, const char *same_as,
                         struct error *err)
{
    scoped_buf struct buf source = {0};
    char temp[TEMP_NAME_SIZE];
    const char *made = name_to_make(place, temp, err);
    struct stat info;

    if (!made || tidy_name(same_as, &source, err) < 0)
        return -1;
    const char *name = source.data + folder_length(&source);
    scoped_fd int dir = fs_open_beneath(plant->root, source.data, folder_length(&source));
    if (dir < 0 || fstatat(dir, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return fs_vanished(errno) ? error_invalid(err,
                                                  "%.200s is a hard link to %.200s, which is "
                                                  "not in the folder",
                                                  plant->name.data, same_as)
                                  : failed(plant, errno, err);
    if (place->exists && same_file(&info, &place->info))
        return 0;
    if (linkat(dir, name, place->dir, made, 0) < 0)
        return failed(plant, errno, err);
    return put_in_place(plant, place, made, err);
}

static int add_special(struct plant *plant, const struct place *place, const struct member *member,
                       struct error *err)
{
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, member->modified};
    struct attributes attributes = member->attributes;
    char temp[TEMP_NAME_SIZE];
    const char *made = name_to_make(place, temp, err);

    if (!made)
        return -1;
    if ((member->type == S_IFLNK
             ? symlinkat(member->target, place->dir, made)
             : mknodat(place->dir, made, member->type | 0600, member->device)) < 0)
        return failed(plant, errno, err);
    scoped_fd int fd = fs_open(place->dir, made, O_PATH | O_NOFOLLOW);
    attributes.mode = member->type == S_IFLNK ? NOT_SET : attributes.mode;
    if (((fd < 0 || attributes_set(fd, attributes) < 0) && errno_is_fault(errno)) ||
        (utimensat(place->dir, made, times, AT_SYMLINK_NOFOLLOW) < 0 && errno_is_fault(errno)))
        return take_back(plant, place, made, err);
    return put_in_place(plant, place, made, err);
}

int plant_add(struct plant *plant, const struct member *member, struct error *err)
{
    scoped_place struct place place = PLACE_NONE;

    draft_done(&plant->draft);
    if (tidy_name(member->name, &plant->name, err) < 0)
        return -1;
    /* The root stays as it is: "./" in an archive must not close /tmp to everyone else. */
    if (!plant->name.len)
        return member->type == S_IFDIR ? 0 : error_invalid(err, "a member has no name");
    size_t len = folder_length(&plant->name);
    if (go_to(plant, len, err) < 0 || place_at(&place, last_level(plant)->step.fd,
                                               plant->name.data + len, plant->name.data, err) < 0)
        return -1;
    if (place.exists && plant->exclusive)
        return failed(plant, EEXIST, err);
    if (member->same_as)
        return add_hard_link(plant, &place, member->same_as, err);
    if (member->type == S_IFDIR)
        return add_folder(plant, &place, member, err);
    if (member->type != S_IFREG)
        return add_special(plant, &place, member, err);
    if (place.exists && S_ISDIR(place.info.st_mode) && clear(&place) < 0)
        return failed(plant, errno, err);
    if (plant->hasty && (S_ISDIR(place.info.st_mode) || clear(&place) == 0) &&
        (plant->file =
             openat(place.dir, place.name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)) >= 0)
        return 1;
    if (plant->hasty && place_refresh(&place, err) < 0)
        return -1;
    struct draft_options options = {member->attributes, 0600, .supplant = true,
                                    .modified = member->modified};
    return draft_open(&plant->draft, plant->fs, &place, &options, err) < 0 ? -1 : 1;
}

int plant_finish(struct plant *plant, struct error *err)
{
    draft_done(&plant->draft);
    while (plant->trail.depth) {
        if (leave(plant, err) < 0)
            return -1;
    }
    return 0;
}

void plant_done(struct plant *plant)
{
    struct error ignored;

    (void)plant_finish(plant, &ignored);
    trail_done(&plant->trail);
    buf_done(&plant->folder);
    buf_done(&plant->name);
}
