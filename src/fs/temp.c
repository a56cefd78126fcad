#include "execd/fs/temp.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/syscall.h>

#include "execd/base/codec.h"
#include "execd/base/random.h"
#include "execd/fs/remove.h"

#define MAX_SLOTS 8192
/* Every writer looks at so many names, since those before a stale one may be free again. */
#define FIRST_SLOTS 8
/* How far past a stale name to look for more. */
#define SWEEP_SLOTS 32
#define NO_REPLACE 1

enum temp_kind {
    TEMP_FILE,
    TEMP_FOLDER,
    TEMP_LINK, /* a name for the file that is open already */
};

enum temp_purpose temp_purpose_of(const char *name)
{
    uint64_t slot;

    if (strncmp(name, TEMP_PREFIX, strlen(TEMP_PREFIX)) != 0 ||
        !decimal_parse(name + strlen(TEMP_PREFIX), &slot))
        return TEMP_NOT_OURS;
    return slot % 2 ? TEMP_IS_NEW : TEMP_REPLACES;
}

int temp_name_unlocked(char name[TEMP_NAME_SIZE], struct error *err)
{
    uint32_t number;

    if (random_fill(&number, sizeof number, err) < 0)
        return -1;
    (void)snprintf(name, TEMP_NAME_SIZE, TEMP_PREFIX "%u", (number | MAX_SLOTS) & ~1U);
    return 0;
}

int rename_exclusive(int from_dir, const char *from, int to_dir, const char *to)
{
    struct stat info;

    if (syscall(SYS_renameat2, from_dir, from, to_dir, to, NO_REPLACE) == 0)
        return 0;
    /* Some network file systems lack the flag, and leave a moment between the two. */
    if (errno != EINVAL && errno != ENOSYS)
        return -1;
    if (fstatat(to_dir, to, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return renameat(from_dir, from, to_dir, to);
    errno = EEXIST;
    return -1;
}

static int link_nameless(int fd, int dir, const char *name)
{
    char path[FD_PATH_SIZE];

    /* The first is quicker, but before Linux 6.10 only for the privileged. */
    if (linkat(fd, "", dir, name, AT_EMPTY_PATH) == 0)
        return 0;
    if (errno != ENOENT || !fs_fd_path(fd, path))
        return -1;
    return linkat(AT_FDCWD, path, dir, name, AT_SYMLINK_FOLLOW);
}

static bool is_named(int fd, int dir, const char *name)
{
    struct stat held, named;

    return fstat(fd, &held) == 0 && fstatat(dir, name, &named, AT_SYMLINK_NOFOLLOW) == 0 &&
           same_file(&held, &named);
}

/* Cleaning up goes on when the client has left. */
static bool discard(const struct fs *fs, int dir, const char *name)
{
    struct fs to_the_end = fs_uncancelled(fs);
    struct error ignored;

    return remove_tree(&to_the_end, dir, name, name, &ignored) == 0;
}

static bool clear_if_stale(const struct fs *fs, int dir, const char *name)
{
    scoped_fd int fd = fs_open(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);

    return fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0 && is_named(fd, dir, name) &&
           discard(fs, dir, name);
}

static void name_slot(struct temp *temp, int slot)
{
    (void)snprintf(temp->name, sizeof temp->name, TEMP_PREFIX "%d", slot % MAX_SLOTS);
}

/* Returns -1 with errno set, to EEXIST if the name is somebody else's. */
static int create(struct temp *temp, enum temp_kind kind, int dir, mode_t mode)
{
    if (kind == TEMP_LINK)
        return link_nameless(temp->fd, dir, temp->name);
    if (kind == TEMP_FOLDER && mkdirat(dir, temp->name, mode) < 0)
        return -1;
    int flags = kind == TEMP_FOLDER ? O_RDONLY | O_DIRECTORY : O_RDWR | O_CREAT | O_EXCL;
    scoped_fd int fd = openat(dir, temp->name, flags | O_NOFOLLOW | O_CLOEXEC, mode);
    if (fd < 0 && (kind == TEMP_FILE || errno != ENOENT))
        return -1;
    /* Until it is locked, another writer may take it for stale. Some file systems have no locks. */
    if (fd < 0 || (flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK) ||
        !is_named(fd, dir, temp->name)) {
        errno = EEXIST;
        return -1;
    }
    temp->fd = move_fd(&fd);
    return 0;
}

static void sweep(struct temp *temp, const struct fs *fs, int dir, int slot, int last)
{
    for (; slot <= last && slot < MAX_SLOTS; slot++) {
        name_slot(temp, slot);
        if (clear_if_stale(fs, dir, temp->name))
            last = slot + SWEEP_SLOTS;
    }
}

static int take_slot(struct temp *temp, const struct fs *fs, enum temp_kind kind, int dir,
                     mode_t mode, enum temp_purpose purpose)
{
    scoped_fd int own_dir = fcntl(dir, F_DUPFD_CLOEXEC, 0);

    if (own_dir < 0)
        return -1;
    for (int slot = purpose; slot < MAX_SLOTS; slot += 2) {
        name_slot(temp, slot);
        if (create(temp, kind, dir, mode) == 0) {
            temp->dir = move_fd(&own_dir);
            return 0;
        }
        if (errno != EEXIST)
            return -1;
        sweep(temp, fs, dir, slot, slot);
    }
    errno = EAGAIN;
    return -1;
}

int temp_open_file(struct temp *temp, const struct fs *fs, int dir, mode_t mode,
                   enum temp_purpose purpose)
{
    char path[FD_PATH_SIZE];

    sweep(temp, fs, dir, 0, FIRST_SLOTS - 1);
    if (fs_fd_path(dir, path))
        temp->fd = openat(dir, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, mode);
    return temp->fd >= 0 ? 0 : take_slot(temp, fs, TEMP_FILE, dir, mode, purpose);
}

int temp_open_folder(struct temp *temp, const struct fs *fs, int dir)
{
    sweep(temp, fs, dir, 0, FIRST_SLOTS - 1);
    return take_slot(temp, fs, TEMP_FOLDER, dir, 0700, TEMP_IS_NEW);
}

int temp_publish(struct temp *temp, const struct fs *fs, int dir, const char *name, bool replace)
{
    if (temp->dir < 0 && !replace)
        return link_nameless(temp->fd, dir, name);
    /* A link cannot replace, so the file needs a name to be renamed from. */
    if (temp->dir < 0) {
        (void)flock(temp->fd, LOCK_EX | LOCK_NB);
        if (take_slot(temp, fs, TEMP_LINK, dir, 0, TEMP_REPLACES) < 0)
            return -1;
    }
    if ((replace ? renameat : rename_exclusive)(temp->dir, temp->name, dir, name) < 0)
        return -1;
    close_fd(&temp->dir);
    (void)flock(temp->fd, LOCK_UN);
    return 0;
}

void temp_done(struct temp *temp, const struct fs *fs)
{
    if (temp->dir >= 0)
        (void)discard(fs, temp->dir, temp->name);
    close_fd(&temp->dir);
    close_fd(&temp->fd);
}
