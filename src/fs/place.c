#include "execd/fs/place.h"

#include <fcntl.h>
#include <string.h>

#include "execd/base/journal.h"

bool same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

void place_done(struct place *place)
{
    close_fd(&place->dir);
    free(place->text);
    *place = PLACE_NONE;
}

/* Opens as much of `folders` as exists, and gives the rest. Returns -1 with errno set. */
static int open_nearest(int from, char *folders, const char **missing)
{
    int fd = fs_open(from, folders, O_PATH | O_DIRECTORY);

    *missing = "";
    if (fd >= 0 || errno != ENOENT)
        return fd;
    scoped_fd int dir = fs_open(from, *folders == '/' ? "/" : ".", O_PATH | O_DIRECTORY);
    for (char *at = folders; dir >= 0 && *(at += strspn(at, "/"));) {
        size_t len = strcspn(at, "/");
        char after = at[len];
        at[len] = '\0';
        int next = fs_open(dir, at, O_PATH | O_DIRECTORY);
        at[len] = after;
        if (next < 0 && errno == ENOENT) {
            *missing = at;
            break;
        }
        close_fd(&dir);
        dir = next;
        at += len;
    }
    return move_fd(&dir);
}

/* A relative `path` starts from where the place is so far. Returns an errno. */
static int locate(struct place *place, const char *path)
{
    scoped_fd int from = move_fd(&place->dir);
    size_t len = strlen(path);

    while (len > 1 && path[len - 1] == '/')
        len--;
    const char *slash = memrchr(path, '/', len);
    size_t split = slash ? (size_t)(slash - path) + 1 : 0;
    free(place->text);
    /* The folders, a NUL, the name. */
    if (!(place->text = calloc(1, len + 2)))
        return ENOMEM;
    memcpy(place->text, path, split);
    place->name = split < len ? memcpy(place->text + split + 1, path + split, len - split) : ".";
    place->missing = "";
    if (!split)
        place->dir = fs_open(from >= 0 ? from : AT_FDCWD, ".", O_PATH | O_DIRECTORY);
    else
        place->dir = open_nearest(from >= 0 ? from : AT_FDCWD, place->text, &place->missing);
    return place->dir < 0 ? errno : 0;
}

static int look(struct place *place)
{
    errno = ENOENT;
    place->exists = !*place->missing &&
                    fstatat(place->dir, place->name, &place->info, AT_SYMLINK_NOFOLLOW) == 0;
    return place->exists || errno == ENOENT ? 0 : errno;
}

/* By its text, so that /proc/self/fd leads to nothing that the daemon has open under no name. */
static int follow(struct place *place)
{
    char target[PATH_MAX];
    if (fs_read_link(place->dir, place->name, target) < 0)
        return errno == EINVAL || errno == ENOENT ? 0 : errno; /* it has just been replaced */
    return locate(place, target);
}

static bool is_dots(const char *name)
{
    return strcmp(name, ".") == 0 || strcmp(name, "..") == 0;
}

/* Making a folder only to step out of it would lead anywhere. */
static bool can_be_made(const struct place *place)
{
    return !*place->missing || (!strstr(place->missing, "/../") && !is_dots(place->name));
}

int place_find(struct place *place, const char *path, int flags, struct error *err)
{
    int errnum = locate(place, path);

    place->path = path;
    for (int links = 0; !errnum && !(errnum = look(place)); links++) {
        if (!(flags & PLACE_FOLLOW) || !place->exists || !S_ISLNK(place->info.st_mode))
            break;
        errnum = links == FS_MAX_LINKS ? ELOOP : follow(place);
    }
    if (!errnum && !place->exists && ((flags & PLACE_EXISTING) || !can_be_made(place)))
        errnum = ENOENT;
    if (!errnum)
        return 0;
    (void)fs_errno(err, errnum, "open %s", path);
    if (errnum == ENOTDIR && !(flags & PLACE_EXISTING))
        err->code = ERROR_CONFLICT;
    return -1;
}

int place_at(struct place *place, int dir, const char *name, const char *path, struct error *err)
{
    *place = (struct place){path, fcntl(dir, F_DUPFD_CLOEXEC, 0), strdup(name), .missing = ""};
    place->name = place->text;
    if (place->dir < 0 || !place->text)
        return fs_errno(err, errno, "open %s", path);
    return place_refresh(place, err);
}

int place_refresh(struct place *place, struct error *err)
{
    int errnum = look(place);

    return errnum ? fs_errno(err, errnum, "open %s", place->path) : 0;
}

static bool is_among(const struct stat *info, const struct stat *files, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (same_file(info, &files[i]))
            return true;
    }
    return false;
}

/* By what the folders above it are, not by their names, which links and moves can change. */
static int lies_in_any(const struct place *place, const struct stat *folders, size_t count,
                       struct error *err)
{
    struct stat below = {0}, info;
    scoped_fd int dir = -1;

    for (int at = place->dir; at >= 0 && fstat(at, &info) == 0;) {
        if (same_file(&info, &below))
            return 0;
        if (is_among(&info, folders, count))
            return 1;
        below = info;
        at = fs_open(at, "..", O_PATH | O_DIRECTORY);
        close_fd(&dir);
        dir = at;
    }
    return errno_is_fault(errno) ? fs_errno(err, errno, "look above %s", place->path) : 0;
}

int place_lies_in(const struct place *place, const struct stat *folder, struct error *err)
{
    return lies_in_any(place, folder, 1, err);
}

static int check_folder(const struct fs *fs, const struct place *place, struct error *err)
{
    const struct policy *policy = fs->policy;
    int allowed = policy->ruleset < 0 ? 1
                                      : lies_in_any(place, policy->write_files,
                                                    policy->floor.write_paths.count, err);

    if (allowed)
        return allowed < 0 ? -1 : 0;
    return error_set(err, ERROR_FORBIDDEN, "the policy does not allow writing to %.300s",
                     place->path);
}

int place_may_change(const struct fs *fs, const struct place *place, struct error *err)
{
    scoped_place struct place above = PLACE_NONE;

    if (fs->policy->ruleset < 0 || (place->exists && is_among(&place->info, fs->policy->write_files,
                                                              fs->policy->floor.write_paths.count)))
        return 0;
    if (strcmp(place->name, "..") != 0)
        return check_folder(fs, place, err);
    above = (struct place){place->path, .dir = fs_open(place->dir, "..", O_PATH)};
    return check_folder(fs, &above, err);
}

int place_may_unlink(const struct fs *fs, const struct place *place, struct error *err)
{
    struct stat root;
    bool is_dir = place->exists && S_ISDIR(place->info.st_mode);

    if (is_dir && stat("/", &root) < 0)
        return fs_errno(err, errno, "open /");
    if (is_dir && same_file(&root, &place->info))
        return error_invalid(err, "refusing to remove or move the root folder");
    if (is_dots(place->name))
        return error_invalid(err, "%.300s must not end in . or ..", place->path);
    return check_folder(fs, place, err);
}

int attributes_set(int fd, struct attributes attributes)
{
    char path[FD_PATH_SIZE];

    if ((attributes.uid != NOT_SET || attributes.gid != NOT_SET) &&
        fchownat(fd, "", attributes.uid, attributes.gid, AT_EMPTY_PATH) < 0)
        return -1;
    if (attributes.mode == NOT_SET || fchmod(fd, attributes.mode) == 0)
        return 0;
    return errno == EBADF && fs_fd_path(fd, path) ? chmod(path, attributes.mode) : -1;
}

/* Without /proc, only a descriptor that can read will do for chmod. */
int attributes_open(int dir, const char *name)
{
    char path[FD_PATH_SIZE];

    return fs_open(dir, name,
                   O_NOFOLLOW |
                       (fs_fd_path(dir, path) ? O_PATH : O_RDONLY | O_NONBLOCK | O_NOCTTY));
}

/* Returns 1 if it made it, 0 if something is there, or -1 with errno set. */
static int make_one(int dir, const char *name, struct attributes attributes)
{
    if (mkdirat(dir, name, attributes.mode == NOT_SET ? 0777 : attributes.mode & 0777) < 0)
        return errno == EEXIST ? 0 : -1;
    if (memcmp(&attributes, &NO_ATTRIBUTES, sizeof attributes) == 0)
        return 1;
    scoped_fd int made = attributes_open(dir, name);
    if (made >= 0 && attributes_set(made, attributes) == 0)
        return 1;
    int errnum = errno;
    (void)unlinkat(dir, name, AT_REMOVEDIR);
    errno = errnum;
    return -1;
}

int place_make_parents(struct place *place, struct attributes owner, struct error *err)
{
    owner.mode = NOT_SET;
    while (*place->missing) {
        size_t len = strcspn(place->missing, "/");
        scoped_mem char *name = strndup(place->missing, len);
        int next = !name || make_one(place->dir, name, owner) < 0
                       ? -1
                       : fs_open(place->dir, name, O_PATH | O_DIRECTORY | O_NOFOLLOW);
        if (next < 0)
            return fs_errno(err, errno == ENOTDIR ? EEXIST : errno, "make the folders of %s",
                            place->path);
        close_fd(&place->dir);
        place->dir = next;
        place->made++;
        place->missing += len + strspn(place->missing + len, "/");
    }
    return 0;
}

int place_sync(const struct place *place)
{
    scoped_fd int dir = fs_open(place->dir, ".", O_RDONLY | O_DIRECTORY);

    /* One that may be written but not read cannot be synced. */
    for (size_t up = 0; dir >= 0 && up <= place->made; up++) {
        if (fsync(dir) < 0 && errno != EINVAL)
            return -1;
        int above = fs_open(dir, "..", O_RDONLY | O_DIRECTORY);
        close_fd(&dir);
        dir = above;
    }
    return 0;
}

int place_make_folder(const struct fs *fs, struct place *place, struct attributes attributes,
                      struct error *err)
{
    int made = 0;

    if (!place->exists) {
        if (place_may_change(fs, place, err) < 0 || place_make_parents(place, attributes, err) < 0)
            return -1;
        if ((made = make_one(place->dir, place->name, attributes)) < 0)
            return fs_errno(err, errno, "mkdir %s", place->path);
        if (place_refresh(place, err) < 0)
            return -1;
    }
    if (!place->exists || !S_ISDIR(place->info.st_mode))
        return fs_errno(err, place->exists ? EEXIST : ENOENT, "mkdir %s", place->path);
    if (made)
        journal_add("file.mkdir", {"path", .text = place->path});
    return made;
}

int place_set_attributes(const struct fs *fs, struct place *place, struct attributes attributes,
                         struct error *err)
{
    if (place_may_change(fs, place, err) < 0)
        return -1;
    scoped_fd int fd = attributes_open(place->dir, place->name);
    if (fd < 0 || attributes_set(fd, attributes) < 0 || fstat(fd, &place->info) < 0)
        return fs_errno(err, errno, "change the mode or owner of %s", place->path);
    journal_add("file.attributes", {"path", .text = place->path});
    return 0;
}
