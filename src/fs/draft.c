#include "execd/fs/draft.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/xattr.h>

#include "execd/base/fd.h"
#include "execd/base/journal.h"
#include "execd/fs/etag.h"
#include "name_lock.h"

#define COMMIT_TRIES 4
#define MAX_XATTR_BYTES (64 * KIB)
#define OPEN_OLD (O_NOFOLLOW | O_NONBLOCK | O_NOCTTY)

static int write_failed(const struct draft *draft, struct error *err)
{
    return fs_errno(err, errno, "write %s", draft->place.path);
}

/* A rename would skip the file's own permission. Returns -1 with errno set. */
static int check_writable(const struct place *place)
{
    if (fs_check_access(place->dir, place->name, W_OK) == 0)
        return 0;
    if (errno != ENOSYS)
        return -1;
    scoped_fd int fd = fs_open(place->dir, place->name, O_WRONLY | OPEN_OLD);
    return fd >= 0 || errno == ETXTBSY ? 0 : -1;
}

static int check_target(const struct draft *draft, struct error *err)
{
    const struct draft_options *options = &draft->options;
    const struct place *place = &draft->place;

    if (place->exists && !options->supplant &&
        fs_need_regular(place->path, place->info.st_mode, err) < 0)
        return -1;
    if (etag_check_match(options->if_match, place->path, place->exists ? &place->info : NULL, err) <
        0)
        return -1;
    if (options->if_none_match && place->exists &&
        etag_listed(options->if_none_match, &place->info, true))
        return error_set(err, ERROR_PRECONDITION_FAILED, "%.300s exists (If-None-Match)",
                         place->path);
    if (place->exists && !options->supplant && check_writable(place) < 0 && errno != ENOENT)
        return write_failed(draft, err);
    return 0;
}

/* For a file that may be written in a folder that may not, as in /proc. */
static int open_elsewhere(struct draft *draft)
{
    static const char *const folders[] = {"/var/tmp", "/tmp"};

    draft->kept = DRAFT_ELSEWHERE;
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        scoped_fd int dir = fs_open(AT_FDCWD, folders[i], O_PATH | O_DIRECTORY);
        if (dir >= 0 && temp_open_file(&draft->temp, draft->fs, dir, 0600, TEMP_REPLACES) == 0)
            return 0;
    }
    draft->kept = DRAFT_IN_MEMORY;
    return (draft->temp.fd = memfd_create("execd-draft", MFD_CLOEXEC)) < 0 ? -1 : 0;
}

int draft_open(struct draft *draft, const struct fs *fs, struct place *place,
               const struct draft_options *options, struct error *err)
{
    *draft = (struct draft){.place = *place, .fs = fs, .options = *options, .temp = TEMP_NONE};
    *place = PLACE_NONE;
    place = &draft->place;
    draft->inherits = place->exists && !options->supplant;
    bool private = place->exists || options->attributes.mode != NOT_SET;

    if ((!options->supplant && place_may_change(fs, place, err) < 0) ||
        check_target(draft, err) < 0)
        return -1;
    if (temp_open_file(&draft->temp, fs, place->dir, private ? 0600 : options->new_mode,
                       place->exists ? TEMP_REPLACES : TEMP_IS_NEW) == 0)
        return 0;
    if (!place->exists || options->supplant || errno_is_fault(errno) || open_elsewhere(draft) < 0)
        return write_failed(draft, err);
    return 0;
}

int draft_open_path(struct draft *draft, const struct fs *fs, const char *path,
                    const struct draft_options *options, struct error *err)
{
    scoped_place struct place place = PLACE_NONE;

    if (place_find(&place, path, PLACE_FOLLOW, err) < 0)
        return -1;
    return draft_open(draft, fs, &place, options, err);
}

int draft_lock(struct draft *draft, struct error *err)
{
    if (name_lock_take(&draft->lock, draft->fs, &draft->place, err) < 0 ||
        place_refresh(&draft->place, err) < 0)
        return -1;
    return check_target(draft, err);
}

int draft_write(struct draft *draft, const char *data, size_t len, struct error *err)
{
    if (draft->kept == DRAFT_IN_MEMORY && draft->size + len > DRAFT_MEMORY_BYTES)
        return error_set(err, ERROR_NO_SPACE,
                         "write %.300s: no folder can hold the new contents until they are whole, "
                         "and memory takes %zu bytes",
                         draft->place.path, DRAFT_MEMORY_BYTES);
    if ((draft->size != draft->written &&
         lseek(draft->temp.fd, (off_t)draft->size, SEEK_SET) < 0) ||
        fd_write_all(draft->temp.fd, data, len) < 0)
        return write_failed(draft, err);
    draft->size += len;
    draft->written = len ? draft->size : draft->written;
    return 0;
}

void draft_extend(struct draft *draft, uint64_t size)
{
    draft->size = max_of(draft->size, size);
}

int draft_copy(struct draft *draft, int fd, struct error *err)
{
    scoped_mem char *block = malloc(FS_BLOCK_BYTES);

    if (!block)
        return error_no_memory(err);
    for (ssize_t got = 1; got;) {
        off_t data = lseek(fd, (off_t)draft->size, SEEK_DATA);
        if (data < 0 && errno == ENXIO)
            data = lseek(fd, 0, SEEK_END);
        draft_extend(draft, (uint64_t)max_of(data, 0));
        if ((got = pread(fd, block, FS_BLOCK_BYTES, (off_t)draft->size)) < 0)
            return fs_errno(err, errno, "read the source of %s", draft->place.path);
        if (fs_go_on(draft->fs, err) < 0 || draft_write(draft, block, (size_t)got, err) < 0)
            return -1;
    }
    return 0;
}

/*
 * ACLs and labels, as far as the user may. File capabilities are left behind, as a write would
 * clear them. Returns -1 with errno set.
 */
static int inherit_xattrs(const struct draft *draft)
{
    scoped_fd int old = fs_open(draft->place.dir, draft->place.name, O_RDONLY | OPEN_OLD);
    ssize_t total = old < 0 ? -1 : flistxattr(old, NULL, 0);
    scoped_mem char *names = total > 0 ? malloc(2 * MAX_XATTR_BYTES) : NULL;

    if (total > 0)
        total = names ? flistxattr(old, names, MAX_XATTR_BYTES) : -1;
    if (total < 0 && errno_is_fault(errno))
        return -1;
    /* It may have the folder's default, which the old file need not have had. */
    (void)fremovexattr(draft->temp.fd, "system.posix_acl_access");
    for (ssize_t at = 0; at < total; at += (ssize_t)strlen(names + at) + 1) {
        char *value = names + MAX_XATTR_BYTES;
        if (strcmp(names + at, "security.capability") == 0)
            continue;
        ssize_t len = fgetxattr(old, names + at, value, MAX_XATTR_BYTES);
        if ((len < 0 || fsetxattr(draft->temp.fd, names + at, value, (size_t)len, 0) < 0) &&
            errno_is_fault(errno))
            return -1;
    }
    return 0;
}

/* Makes the draft look as the file is to. Returns -1 with errno set. */
static int dress(const struct draft *draft)
{
    const struct stat *old = &draft->place.info;
    struct attributes attributes = draft->options.attributes;
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, draft->options.modified};
    int fd = draft->temp.fd;

    if (draft->inherits) {
        attributes.uid = attributes.uid == NOT_SET ? old->st_uid : attributes.uid;
        attributes.gid = attributes.gid == NOT_SET ? old->st_gid : attributes.gid;
        attributes.mode = attributes.mode == NOT_SET ? old->st_mode & 07777 : attributes.mode;
        if (inherit_xattrs(draft) < 0)
            return -1;
        etag_renew(fd, old);
    }
    if (draft->options.supplant && futimens(fd, times) < 0)
        return -1;
    return attributes_set(fd, attributes);
}

/* From the draft's start to the file's offset. Returns -1 with errno set. */
static int pour(const struct draft *draft, int fd)
{
    scoped_mem char *block = malloc(FS_BLOCK_BYTES);
    ssize_t got = -1;

    for (off_t at = 0; block && (got = pread(draft->temp.fd, block, FS_BLOCK_BYTES, at)) > 0;
         at += got) {
        if (fd_write_all(fd, block, (size_t)got) < 0)
            return -1;
    }
    return (int)got;
}

/* Once begun it is not cancelled, since half of it would be the worst outcome. */
static int write_in_place(struct draft *draft, struct error *err)
{
    const struct draft_options *options = &draft->options;
    struct place *place = &draft->place;
    int flags = (options->append ? O_APPEND : 0) | (place->exists ? 0 : O_CREAT | O_EXCL);
    scoped_fd int fd =
        openat(place->dir, place->name, O_WRONLY | O_CLOEXEC | OPEN_OLD | flags, options->new_mode);
    struct stat old;

    if (fd < 0 || fstat(fd, &old) < 0)
        return write_failed(draft, err);
    if (!S_ISREG(old.st_mode))
        return error_set(err, ERROR_CONFLICT, "%.300s has just been replaced", place->path);
    /* Room first, so that a full disk shows before a byte has changed. */
    off_t start = options->append ? old.st_size : 0;
    bool full = fallocate(fd, FALLOC_FL_KEEP_SIZE, start, (off_t)draft->size) < 0 &&
                (errno == ENOSPC || errno == EDQUOT || errno == EFBIG);
    if (full || attributes_set(fd, options->attributes) < 0 || pour(draft, fd) < 0) {
        (void)write_failed(draft, err);
        /* Takes back a part that was appended. A cut at the present size frees what was reserved.
         */
        bool appended = options->append && lseek(fd, 0, SEEK_CUR) > 0;
        if (appended || (full && fstat(fd, &old) == 0))
            (void)!ftruncate(fd, old.st_size);
        return -1;
    }
    /* The kernel's own files have no length to cut, and nothing to sync. */
    if ((!options->append && ftruncate(fd, (off_t)draft->size) < 0 && old.st_blocks) ||
        (options->sync && fsync(fd) < 0 && errno != EINVAL))
        return write_failed(draft, err);
    etag_renew(fd, &old);
    return fstat(fd, &place->info) < 0 ? write_failed(draft, err) : 0;
}

int draft_sync(struct draft *draft, struct error *err)
{
    return fsync(draft->temp.fd) < 0 ? write_failed(draft, err) : 0;
}

/* Whether a write in place may work where the rename has failed with this. */
static bool worth_writing_in_place(const struct draft *draft, int errnum)
{
    if (draft->options.supplant && draft->place.exists)
        return errnum == EBUSY && S_ISREG(draft->place.info.st_mode);
    return !errno_is_fault(errnum);
}

/* Returns 1 if somebody else has made the file in the meantime. */
static int try_commit(struct draft *draft, struct error *err)
{
    const struct draft_options *options = &draft->options;
    struct place *place = &draft->place;

    draft->created = !place->exists;
    draft->inherits |= place->exists && !options->supplant;
    if (draft->kept != DRAFT_BESIDE ||
        (place->exists && !options->supplant && (options->append || place->info.st_nlink > 1)))
        return write_in_place(draft, err);
    /* Only root can give the new file to the old one's owner. */
    if (dress(draft) < 0)
        return place->exists && !options->supplant && !errno_is_fault(errno)
                   ? write_in_place(draft, err)
                   : write_failed(draft, err);
    if (options->sync && draft_sync(draft, err) < 0)
        return -1;
    if (temp_publish(&draft->temp, draft->fs, place->dir, place->name, place->exists) < 0) {
        if (errno == EEXIST)
            return 1;
        return worth_writing_in_place(draft, errno) ? write_in_place(draft, err)
                                                    : write_failed(draft, err);
    }
    draft->atomic = true;
    if ((options->sync && place_sync(place) < 0) || fstat(draft->temp.fd, &place->info) < 0)
        return write_failed(draft, err);
    return 0;
}

int draft_commit(struct draft *draft, struct error *err)
{
    int result = 1;

    if (draft->size != draft->written && ftruncate(draft->temp.fd, (off_t)draft->size) < 0)
        return write_failed(draft, err);
    if (fs_go_on(draft->fs, err) < 0 ||
        place_make_parents(&draft->place, draft->options.attributes, err) < 0)
        return -1;
    for (int tries = 0; result > 0 && tries < COMMIT_TRIES; tries++)
        result = draft_lock(draft, err) < 0 ? -1 : try_commit(draft, err);
    name_lock_release(&draft->lock);
    if (result == 0 && !draft->options.supplant)
        journal_add("file.write", {"path", .text = draft->place.path},
                    {"size_bytes", .number = (uint64_t)draft->place.info.st_size});
    return result > 0 ? fs_errno(err, EEXIST, "write %s", draft->place.path) : result;
}

void draft_done(struct draft *draft)
{
    if (!draft->fs)
        return;
    name_lock_release(&draft->lock);
    temp_done(&draft->temp, draft->fs);
    place_done(&draft->place);
    draft->fs = NULL;
}
