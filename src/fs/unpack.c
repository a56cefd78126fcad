#include "execd/fs/unpack.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <string.h>

#include "execd/base/fd.h"
#include "execd/base/journal.h"
#include "gunzip.h"
#include "plant.h"
#include "prune.h"

/* libarchive keeps a member's headers in memory, and a map of holes can go on for ever. */
#define MAX_HEADER_BYTES (4 * MIB)
/* Each level of a name costs a folder, and memory until it is left. No URL can name more. */
#define MAX_MEMBER_NAME_BYTES (64 * KIB)

struct unpacker {
    struct gunzip gunzip;
    struct archive *archive;
    struct plant plant;
    int root;
    bool exact;
    struct prune prune;
    struct member top; /* the root's own */
    struct unpack_counts *counts;
    bool in_header;
    size_t header_bytes;
    bool read_failed;
    struct error *err;
};

static la_ssize_t on_read(struct archive *archive, void *arg, const void **block)
{
    struct unpacker *unpacker = arg;
    struct bytes data;
    (void)archive;

    if (unpacker->in_header && unpacker->header_bytes > MAX_HEADER_BYTES) {
        error_record(unpacker->err, ERROR_TOO_LARGE, "a member's headers have more than %zu bytes",
                     MAX_HEADER_BYTES);
    } else if (!unpacker->read_failed &&
               gunzip_read(&unpacker->gunzip, &data, unpacker->err) == 0) {
        unpacker->header_bytes += data.len;
        *block = data.data;
        return (la_ssize_t)data.len;
    }
    unpacker->read_failed = true;
    return -1;
}

static int refuse(const struct unpacker *unpacker)
{
    const char *cause = archive_error_string(unpacker->archive);

    if (unpacker->read_failed)
        return -1;
    if (archive_errno(unpacker->archive) == ENOMEM)
        return error_no_memory(unpacker->err);
    return error_invalid(unpacker->err, "not a whole tar or tar.gz: %.200s",
                         cause ? cause : "it is cut off");
}

static int fill_file(struct unpacker *unpacker, uint64_t size)
{
    struct draft *draft = &unpacker->plant.draft;
    const void *data;
    la_int64_t offset;
    size_t len;
    int result;

    while ((result = archive_read_data_block(unpacker->archive, &data, &len, &offset)) ==
           ARCHIVE_OK) {
        draft_extend(draft, (uint64_t)max_of(offset, 0));
        if (draft_write(draft, data, len, unpacker->err) < 0)
            return -1;
    }
    if (result != ARCHIVE_EOF)
        return refuse(unpacker);
    draft_extend(draft, size);
    unpacker->counts->bytes += size;
    return draft_commit(draft, unpacker->err);
}

/* Returns -1 with errno set. */
static int dress(int fd, const struct member *member)
{
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, member->modified};

    return futimens(fd, times) < 0 ? -1 : attributes_set(fd, member->attributes);
}

static int fill_in_haste(struct unpacker *unpacker, const struct member *member)
{
    scoped_fd int fd = move_fd(&unpacker->plant.file);
    const void *data;
    la_int64_t offset;
    size_t len;
    int result;

    while ((result = archive_read_data_block(unpacker->archive, &data, &len, &offset)) ==
           ARCHIVE_OK) {
        if (fd_write_all(fd, data, len) < 0)
            return fs_errno(unpacker->err, errno, "write %s", member->name);
    }
    if (result != ARCHIVE_EOF)
        return refuse(unpacker);
    unpacker->counts->bytes += member->size;
    return dress(fd, member) < 0 ? fs_errno(unpacker->err, errno, "write %s", member->name) : 0;
}

static bool is_own_group(gid_t gid)
{
    gid_t groups[256];

    for (int i = getgroups(COUNT_OF(groups), groups); i-- > 0;) {
        if (groups[i] == gid)
            return true;
    }
    return gid == getegid();
}

/* Only root can give a file away, and setuid must not pass to anyone else. */
static void take_owner(struct unpacker *unpacker, struct archive_entry *entry,
                       struct attributes *attributes)
{
    uid_t uid = (uid_t)archive_entry_uid(entry), self = geteuid();
    gid_t gid = (gid_t)archive_entry_gid(entry);

    attributes->uid = self == 0 || uid == self ? uid : NOT_SET;
    attributes->gid = self == 0 || is_own_group(gid) ? gid : NOT_SET;
    if (attributes->uid == NOT_SET || attributes->gid == NOT_SET) {
        attributes->mode &= 01777;
        unpacker->counts->unowned++;
    }
}

static int add_member(struct unpacker *unpacker, struct archive_entry *entry)
{
    struct member member = {
        .name = archive_entry_pathname(entry),
        .type = archive_entry_filetype(entry),
        .attributes = {NOT_SET, NOT_SET, archive_entry_perm(entry) & 07777},
        .modified = {archive_entry_mtime(entry), archive_entry_mtime_nsec(entry)},
        .size = (uint64_t)max_of(archive_entry_size(entry), 0),
        .target = archive_entry_symlink(entry),
        .same_as = archive_entry_hardlink(entry),
    };

    if (!member.name || (member.type == S_IFLNK && (!member.target || !*member.target)))
        return error_invalid(unpacker->err, "a member has no name, or a link no target");
    if (unpacker->exact) {
        take_owner(unpacker, entry, &member.attributes);
        if (strcmp(member.name, "./") == 0)
            unpacker->top = member;
        else if (prune_up_to(&unpacker->prune, &member, unpacker->err) < 0)
            return -1;
    } else if (strlen(member.name) > MAX_MEMBER_NAME_BYTES) {
        /* Not for a snapshot: what could be saved must come back. */
        return error_set(unpacker->err, ERROR_TOO_LARGE, "a member's name has more than %zu bytes",
                         MAX_MEMBER_NAME_BYTES);
    }
    /* A node for a disk is a way to all that is on it. */
    if (!member.same_as && !S_ISREG(member.type) && !S_ISDIR(member.type) &&
        !S_ISLNK(member.type) && !S_ISFIFO(member.type)) {
        unpacker->counts->skipped++;
        return 0;
    }
    int result = plant_add(&unpacker->plant, &member, unpacker->err);
    unpacker->counts->members++;
    if (result > 0 && unpacker->plant.file >= 0)
        return fill_in_haste(unpacker, &member);
    return result > 0 ? fill_file(unpacker, member.size) : result;
}

/* Not before there is a header, so that a body that is no archive makes nothing. */
static int open_root(struct unpacker *unpacker, struct place *place)
{
    const struct fs *fs = unpacker->gunzip.fs;

    if (place_make_folder(fs, place, NO_ATTRIBUTES, unpacker->err) < 0)
        return -1;
    unpacker->root = fs_open(place->dir, place->name, OPEN_FOLDER);
    if (unpacker->root < 0)
        return fs_errno(unpacker->err, errno, "open %s", place->path);
    return plant_open(&unpacker->plant, fs, unpacker->root, unpacker->err);
}

/* `place` is NULL if the root is open already. */
static int read_members(struct unpacker *unpacker, struct place *place)
{
    struct archive *archive = unpacker->archive;
    struct archive_entry *entry;
    struct bytes rest = {.len = 1};

    if (!archive || archive_read_support_format_tar(archive) != ARCHIVE_OK)
        return error_no_memory(unpacker->err);
    if (archive_read_open(archive, unpacker, NULL, on_read, NULL) != ARCHIVE_OK)
        return refuse(unpacker);
    for (bool first = true;; first = false) {
        /* Apart, so that what is skipped does not count as a header. */
        if (!first && archive_read_data_skip(archive) < ARCHIVE_WARN)
            return refuse(unpacker);
        unpacker->in_header = true;
        unpacker->header_bytes = 0;
        /* It warns of names that are not ASCII, and keeps their bytes. */
        int result = archive_read_next_header(archive, &entry);
        unpacker->in_header = false;
        if (result != ARCHIVE_OK && result != ARCHIVE_WARN && result != ARCHIVE_EOF)
            return refuse(unpacker);
        /* libarchive is content with an archive that stops between two members. */
        if (result == ARCHIVE_EOF &&
            archive_filter_bytes(archive, 0) == archive_read_header_position(archive))
            return error_invalid(unpacker->err, "the archive is cut off: it has no end mark");
        if (first && place && open_root(unpacker, place) < 0)
            return -1;
        if (result == ARCHIVE_EOF)
            break;
        if (fs_go_on(unpacker->gunzip.fs, unpacker->err) < 0 || add_member(unpacker, entry) < 0)
            return -1;
    }
    /* gzip's checksum comes last. */
    while (rest.len) {
        if (gunzip_read(&unpacker->gunzip, &rest, unpacker->err) < 0)
            return -1;
    }
    if (unpacker->exact && prune_up_to(&unpacker->prune, NULL, unpacker->err) < 0)
        return -1;
    return plant_finish(&unpacker->plant, unpacker->err);
}

static void unpacker_done(struct unpacker *unpacker)
{
    prune_done(&unpacker->prune);
    plant_done(&unpacker->plant);
    close_fd(&unpacker->root);
    (void)archive_read_free(unpacker->archive);
    gunzip_done(&unpacker->gunzip);
}

int unpack(const struct fs *fs, const char *path, unpack_read_fn *read, void *arg,
           struct unpack_counts *counts, struct error *err)
{
    __attribute__((cleanup(unpacker_done))) struct unpacker unpacker = {
        {fs, read, .arg = arg}, archive_read_new(), .root = -1, .counts = counts, .err = err};
    scoped_place struct place place = PLACE_NONE;

    if (place_find(&place, path, PLACE_FOLLOW, err) < 0 || place_may_change(fs, &place, err) < 0)
        return -1;
    if (place.exists && !S_ISDIR(place.info.st_mode))
        return error_set(err, ERROR_CONFLICT, "%.300s is not a directory", path);
    if (read_members(&unpacker, &place) < 0)
        return -1;
    journal_add("archive.unpack", {"path", .text = path}, {"members", .number = counts->members});
    return 0;
}

int unpack_exactly(const struct fs *fs, const struct exact_request *request, unpack_read_fn *read,
                   void *arg, struct unpack_counts *counts, struct error *err)
{
    __attribute__((cleanup(unpacker_done))) struct unpacker unpacker = {
        {fs, read, .arg = arg},
        archive_read_new(),
        .root = fcntl(request->root, F_DUPFD_CLOEXEC, 0),
        .exact = true,
        .counts = counts,
        .err = err};

    if (plant_open(&unpacker.plant, fs, unpacker.root, err) < 0 ||
        prune_open(&unpacker.prune, fs, request->root, request->path, request->exclude,
                   request->spared, err) < 0)
        return -1;
    unpacker.plant.hasty = true;
    if (read_members(&unpacker, NULL) < 0)
        return -1;
    counts->unowned += unpacker.plant.unowned;
    /* It may be somebody else's, as /tmp is. */
    if (!unpacker.top.type || dress(request->root, &unpacker.top) == 0)
        return 0;
    counts->unowned++;
    return errno_is_fault(errno) ? fs_errno(err, errno, "restore %s", request->path) : 0;
}
