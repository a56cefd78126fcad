/* Taking a snapshot, and restoring one. */
#include <fcntl.h>
#include <pthread.h>
#include <string.h>

#include "execd/base/clock.h"
#include "execd/base/fd.h"
#include "execd/base/journal.h"
#include "execd/base/path.h"
#include "execd/base/utf8.h"
#include "execd/fs/actor.h"
#include "execd/fs/pack.h"
#include "execd/fs/reader.h"
#include "execd/fs/remove.h"
#include "execd/fs/temp.h"
#include "snapshot_store.h"

/* One snapshot's archive, on its way in either direction. */
struct transfer {
    const struct store *store;
    struct arena arena;
    const char *path;
    struct globs exclude;
    int fd;
    struct buf block;
    SHA2_CTX hash;
    struct unpack_counts counts;
    bool own_path;
};

static void transfer_done(struct transfer *transfer)
{
    close_fd(&transfer->fd);
    buf_done(&transfer->block);
    arena_done(&transfer->arena);
}

static int transfer_prepare(struct transfer *transfer, const char *path, struct strings exclude,
                            struct error *err)
{
    SHA256Init(&transfer->hash);
    if (*path != '/')
        return error_invalid(err, "path must be absolute");
    if (!(transfer->path = fs_tidy(&transfer->arena, path)))
        return error_no_memory(err);
    return globs_compile(&transfer->arena, exclude, &transfer->exclude, err) < 0
               ? error_wrap(err, "exclude")
               : 0;
}

static int check_outside_state(const struct transfer *transfer, const struct place *place,
                               struct error *err)
{
    const struct stat *state = &transfer->store->state;
    int inside =
        place->exists && same_file(&place->info, state) ? 1 : place_lies_in(place, state, err);

    if (inside > 0)
        return error_invalid(err, "%.300s is in the daemon's state folder", place->path);
    return inside;
}

/* A restore follows no link, so the path that is kept must have none. */
static int resolve_path(struct transfer *transfer, struct error *err)
{
    scoped_place struct place place = PLACE_NONE;
    struct utf8_partial partial = {0};
    char real[PATH_MAX];

    if (place_find(&place, transfer->path, PLACE_FOLLOW | PLACE_EXISTING, err) < 0 ||
        check_outside_state(transfer, &place, err) < 0)
        return -1;
    if (!realpath(transfer->path, real))
        return fs_errno(err, errno, "open %s", transfer->path);
    if (!utf8_check(&partial, real, strlen(real) + 1))
        return error_invalid(err, "%.300s leads to a path that is not UTF-8", transfer->path);
    return (transfer->path = arena_copy(&transfer->arena, real, strlen(real)))
               ? 0
               : error_no_memory(err);
}

static int write_block(struct transfer *transfer, struct error *err)
{
    struct buf *block = &transfer->block;

    if (block->failed)
        return error_no_memory(err);
    if (fd_write_all(transfer->fd, block->data, block->len) < 0)
        return fs_errno(err, errno, "write the snapshot");
    SHA256Update(&transfer->hash, (const uint8_t *)block->data, block->len);
    transfer->counts.bytes += block->len;
    block->len = 0;
    return 0;
}

static int save_tree(void *arg, struct error *err)
{
    struct transfer *transfer = arg;
    const struct store *store = transfer->store;
    struct pack *pack = NULL;
    int more = resolve_path(transfer, err) < 0 ||
                       pack_open(&pack, store->fs, transfer->path, transfer->exclude, true,
                                 &transfer->block, err) < 0
                   ? -1
                   : pack_exactly(pack, &store->state, err);

    while (more > 0) {
        more = pack_next(pack, err);
        if ((more == 0 || (more > 0 && transfer->block.len >= FS_BLOCK_BYTES)) &&
            write_block(transfer, err) < 0)
            more = -1;
    }
    transfer->counts.members = pack ? pack_members(pack) : 0;
    pack_free(pack);
    return more;
}

static int make_file(int dir, const char *name)
{
    return openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

static int write_manifest(int dir, const struct snapshot *snapshot, struct error *err)
{
    scoped_fd int fd = make_file(dir, MANIFEST_NAME);
    scoped_buf struct buf text = {0};

    snapshot_write(&text, snapshot);
    buf_add_char(&text, '\n');
    if (text.failed)
        return error_no_memory(err);
    if (fd < 0 || fd_write_all(fd, text.data, text.len) < 0 || fsync(fd) < 0 || fsync(dir) < 0)
        return fs_errno(err, errno, "write the snapshot's manifest");
    return 0;
}

static int name_in_use(const struct snapshot *snapshot, struct error *err)
{
    return error_set(err, ERROR_CONFLICT, "snapshot %s exists", snapshot->name);
}

static int build(const struct store *store, struct temp *folder, struct snapshot *snapshot,
                 struct error *err)
{
    __attribute__((cleanup(transfer_done))) struct transfer transfer = {store, .fd = -1};
    char now[CLOCK_TEXT_SIZE];

    if (transfer_prepare(&transfer, snapshot->path, snapshot->exclude, err) < 0)
        return -1;
    if (temp_open_folder(folder, store->fs, store->dir) < 0 ||
        (transfer.fd = make_file(folder->fd, ARCHIVE_NAME)) < 0)
        return fs_errno(err, errno, "write the snapshot");
    if (actor_run_apart(store->fs->policy, save_tree, &transfer, err) < 0)
        return -1;
    if (fsync(transfer.fd) < 0)
        return fs_errno(err, errno, "write the snapshot");
    clock_format(clock_unix_ms(), now);
    snapshot_finish_hash(&transfer.hash, snapshot->sha256);
    snapshot->created_at = now;
    snapshot->path = transfer.path;
    snapshot->members = transfer.counts.members;
    snapshot->size_bytes = transfer.counts.bytes;
    if (!arena_keep(&snapshot->arena, &snapshot->path) ||
        !arena_keep(&snapshot->arena, &snapshot->created_at))
        return error_no_memory(err);
    if (write_manifest(folder->fd, snapshot, err) < 0)
        return -1;
    if (temp_publish(folder, store->fs, store->dir, snapshot->name, false) < 0 ||
        fsync(store->dir) < 0)
        return errno == EEXIST ? name_in_use(snapshot, err)
                               : fs_errno(err, errno, "name the snapshot");
    return 0;
}

int snapshot_create(const struct store *store, struct snapshot *snapshot, struct error *err)
{
    scoped_buf struct buf names = {0};
    struct temp folder = TEMP_NONE;
    int count = snapshot_check_name(snapshot->name, err) < 0 ? -1 : store_names(store, &names, err);

    if (count < 0)
        return -1;
    if (faccessat(store->dir, snapshot->name, F_OK, 0) == 0)
        return name_in_use(snapshot, err);
    if (count >= MAX_SNAPSHOTS)
        return error_set(err, ERROR_BUSY, "there are %d snapshots; delete one", MAX_SNAPSHOTS);
    int result = build(store, &folder, snapshot, err);
    temp_done(&folder, store->fs);
    if (result == 0)
        journal_add("snapshot.create", {"name", .text = snapshot->name},
                    {"path", .text = snapshot->path});
    return result;
}

static int read_block(void *arg, struct bytes *data, struct error *err)
{
    struct transfer *transfer = arg;
    char *block = buf_reserve(&transfer->block, FS_BLOCK_BYTES);
    ssize_t got = block ? reader_fill(transfer->fd, block, FS_BLOCK_BYTES) : -1;

    if (got < 0)
        return fs_errno(err, block ? errno : ENOMEM, "read the snapshot");
    *data = (struct bytes){block, (size_t)got};
    return fs_go_on(transfer->store->fs, err);
}

static int verify(struct transfer *transfer, const struct snapshot *snapshot, struct error *err)
{
    char hash[SNAPSHOT_HASH_SIZE];

    for (struct bytes data = {.len = 1}; data.len;) {
        if (read_block(transfer, &data, err) < 0)
            return -1;
        SHA256Update(&transfer->hash, (const uint8_t *)data.data, data.len);
    }
    snapshot_finish_hash(&transfer->hash, hash);
    if (strcmp(hash, snapshot->sha256) != 0)
        return error_set(err, ERROR_CONFLICT, "snapshot %s is damaged: its checksum differs",
                         snapshot->name);
    return lseek(transfer->fd, 0, SEEK_SET) < 0 ? fs_errno(err, errno, "read the snapshot") : 0;
}

/* Finds the place one name at a time, so that no link on the way can lead elsewhere. */
static int find_without_links(const char *path, struct place *place, struct arena *arena,
                              struct error *err)
{
    scoped_fd int dir = fs_open(AT_FDCWD, "/", O_PATH | O_DIRECTORY);
    char *rest = arena_copy(arena, path + 1, strlen(path + 1));

    if (!rest)
        return error_no_memory(err);
    /* Behind a folder that has yet to be made, they would lead to a place that nobody checked. */
    if (path_has_dots(path))
        return error_invalid(err, "%.300s has a . or .. in it", path);
    for (char *name; dir >= 0 && (name = strsep(&rest, "/"));) {
        int next = rest ? fs_open(dir, name, O_PATH | O_DIRECTORY | O_NOFOLLOW) : -1;
        if (!rest)
            return place_at(place, dir, *name ? name : ".", path, err);
        if (next < 0 && errno == ENOENT) {
            /* What is missing is made by place_make_folder, which follows no link either. */
            if (place_at(place, dir, strrchr(path, '/') + 1, path, err) < 0)
                return -1;
            name[strlen(name)] = '/';
            *strrchr(name, '/') = '\0';
            place->missing = name;
            place->exists = false;
            return 0;
        }
        close_fd(&dir);
        dir = next;
    }
    if (errno == ENOTDIR || errno == ELOOP)
        return error_set(err, ERROR_CONFLICT, "%.300s leads through a link or a file", path);
    return fs_errno(err, errno, "open %s", path);
}

static int restore_tree(void *arg, struct error *err)
{
    struct transfer *transfer = arg;
    const struct fs *fs = transfer->store->fs;
    scoped_place struct place place = PLACE_NONE;
    struct stat root;

    if (find_without_links(transfer->path, &place, &transfer->arena, err) < 0 ||
        check_outside_state(transfer, &place, err) < 0 || place_may_change(fs, &place, err) < 0)
        return -1;
    if (stat("/", &root) < 0)
        return fs_errno(err, errno, "open /");
    if (!transfer->own_path && place.exists && same_file(&root, &place.info))
        return error_invalid(err,
                             "refusing to restore another folder's snapshot over the root folder");
    if (place.exists && !S_ISDIR(place.info.st_mode) && !transfer->own_path)
        return error_set(err, ERROR_CONFLICT, "%.300s is a link or a file", place.path);
    if (place.exists && !S_ISDIR(place.info.st_mode) &&
        (remove_place(fs, &place, false, err) < 0 || place_refresh(&place, err) < 0))
        return -1;
    if (place_make_folder(fs, &place, NO_ATTRIBUTES, err) < 0)
        return -1;
    folder_open_up(place.dir, place.name);
    scoped_fd int dir = fs_open(place.dir, place.name, OPEN_FOLDER);
    if (dir < 0)
        return fs_errno(err, errno, "open %s", place.path);
    struct exact_request request = {dir, place.path, transfer->exclude, &transfer->store->state};
    return unpack_exactly(fs, &request, read_block, transfer, &transfer->counts, err);
}

int snapshot_restore(const struct store *store, const struct snapshot *snapshot, const char *path,
                     struct unpack_counts *counts, struct error *err)
{
    /* A retry must not begin while the attempt whose client has left is still at work. */
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    __attribute__((cleanup(transfer_done))) struct transfer transfer = {
        store, .fd = store_open_file(store, snapshot->name, ARCHIVE_NAME, err)};

    if (transfer.fd < 0 ||
        transfer_prepare(&transfer, path ? path : snapshot->path, snapshot->exclude, err) < 0 ||
        verify(&transfer, snapshot, err) < 0)
        return -1;
    transfer.own_path = strcmp(transfer.path, snapshot->path) == 0;
    (void)pthread_mutex_lock(&turn);
    int result = actor_run_apart(store->fs->policy, restore_tree, &transfer, err);
    (void)pthread_mutex_unlock(&turn);
    if (result == 0)
        journal_add("snapshot.restore", {"name", .text = snapshot->name},
                    {"path", .text = transfer.path});
    *counts = transfer.counts;
    return result;
}
