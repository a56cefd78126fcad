#include "snapshot_store.h"

#include <fcntl.h>
#include <sha2.h>
#include <stdio.h>
#include <string.h>

#include "execd/base/codec.h"
#include "execd/base/fd.h"
#include "execd/base/journal.h"
#include "execd/base/json_writer.h"
#include "execd/fs/place.h"
#include "execd/fs/remove.h"
#include "execd/fs/temp.h"
#include "execd/fs/walk.h"

#define FOLDER_NAME "snapshots"
#define MAX_NAME_BYTES 64
#define MAX_MANIFEST_BYTES (2 * MIB)

static const char *default_state_dir(char path[PATH_MAX])
{
    const char *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");

    if (geteuid() == 0)
        return "/var/lib/execd";
    if (state && *state == '/')
        (void)snprintf(path, PATH_MAX, "%s/execd", state);
    else
        (void)snprintf(path, PATH_MAX, "%s/.local/state/execd", home ? home : "");
    return path;
}

/* Whoever could swap a snapshot could have the daemon write anything anywhere. */
static int check_private(const struct stat *info, bool may_be_shared, struct error *err)
{
    bool owned = info->st_uid == geteuid() || (may_be_shared && info->st_uid == 0);

    if (owned && (!(info->st_mode & 022) || (may_be_shared && (info->st_mode & S_ISVTX))))
        return 0;
    return error_set(err, ERROR_FORBIDDEN,
                     "it, or its " FOLDER_NAME " folder, can be written by another user");
}

static int open_folders(struct store *store, const char *path, bool make, struct error *err)
{
    static const struct policy none = {.ruleset = -1};
    const struct fs own = {&none, store->fs->cancelled};
    scoped_arena struct arena arena = {0};
    scoped_place struct place place = PLACE_NONE;
    struct stat info;

    if (!(path = fs_tidy(&arena, path)))
        return error_no_memory(err);
    if (place_find(&place, path, PLACE_FOLLOW, err) < 0)
        return -1;
    if (!place.exists && !make)
        return 0;
    if (place_make_folder(&own, &place, (struct attributes){NOT_SET, NOT_SET, 0700}, err) < 0 ||
        check_private(&place.info, true, err) < 0)
        return -1;
    store->state = place.info;
    scoped_fd int state = fs_open(place.dir, place.name, OPEN_FOLDER);
    if (state < 0 || (make && mkdirat(state, FOLDER_NAME, 0700) < 0 && errno != EEXIST))
        return fs_errno(err, errno, "make " FOLDER_NAME);
    if ((store->dir = fs_open(state, FOLDER_NAME, OPEN_FOLDER)) < 0 || fstat(store->dir, &info) < 0)
        return errno == ENOENT ? 0 : fs_errno(err, errno, "open " FOLDER_NAME);
    return check_private(&info, false, err);
}

int store_open(struct store *store, const struct fs *fs, const char *state_dir, bool make,
               struct error *err)
{
    char text[PATH_MAX];
    const char *path = state_dir ? state_dir : default_state_dir(text);

    store->fs = fs;
    return open_folders(store, path, make, err) < 0 ? error_wrap(err, "--state-dir %.200s", path)
                                                    : 0;
}

void store_done(struct store *store)
{
    close_fd(&store->dir);
}

int snapshot_check_name(const char *name, struct error *err)
{
    size_t len = strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-");

    if (!len || len > MAX_NAME_BYTES || name[len] || *name == '.')
        return error_invalid(err, "a snapshot's name is 1 to %d of A-Za-z0-9._-, with no dot first",
                             MAX_NAME_BYTES);
    return 0;
}

int store_names(const struct store *store, struct buf *names, struct error *err)
{
    __attribute__((cleanup(walk_done))) struct walk walk = {0};
    struct error ignored;
    int count = 0, event;

    if (store->dir < 0)
        return 0;
    if (walk_open_at(&walk, store->fs, store->dir, ".", FOLDER_NAME,
                     &(struct walk_choice){.depth = 1}, err) < 0)
        return -1;
    while ((event = walk_next(&walk, err)) > 0) {
        if (event == WALK_ENTRY && walk.type == DT_DIR &&
            snapshot_check_name(walk.name, &ignored) == 0) {
            buf_add(names, walk.name, strlen(walk.name) + 1);
            count++;
        }
    }
    return event < 0 ? -1 : names->failed ? error_no_memory(err) : count;
}

static int open_snapshot(const struct store *store, const char *name, struct error *err)
{
    if (snapshot_check_name(name, err) < 0)
        return -1;
    int dir = store->dir < 0 ? -1 : fs_open(store->dir, name, OPEN_FOLDER);
    if (dir < 0 && (store->dir < 0 || fs_vanished(errno)))
        return error_set(err, ERROR_NOT_FOUND, "no snapshot %s", name);
    return dir < 0 ? fs_errno(err, errno, "open snapshot %s", name) : dir;
}

int store_open_file(const struct store *store, const char *name, const char *file,
                    struct error *err)
{
    scoped_fd int dir = open_snapshot(store, name, err);
    int fd = dir < 0 ? -1 : fs_open(dir, file, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);

    if (dir >= 0 && fd < 0 && errno_is_fault(errno))
        return fs_errno(err, errno, "open snapshot %s", name);
    if (dir >= 0 && fd < 0) {
        error_record_errno(err, errno, "snapshot %s is damaged: open %s", name, file);
        error_recode(err, ERROR_CONFLICT);
    }
    return fd;
}

/* It loses its name in one step. What a kill leaves of it then goes like any unfinished one. */
int store_delete(const struct store *store, const char *name, struct error *err)
{
    scoped_fd int dir = open_snapshot(store, name, err);
    struct temp bin = TEMP_NONE;
    int result = 0;

    if (dir < 0)
        return -1;
    /* On a full disk no folder can be made, and deleting is the way out. */
    if (temp_open_folder(&bin, store->fs, store->dir) < 0)
        result = remove_tree(store->fs, store->dir, name, name, err);
    else if (renameat(store->dir, name, bin.fd, name) < 0)
        result = fs_errno(err, errno, "delete snapshot %s", name);
    temp_done(&bin, store->fs);
    if (result == 0)
        journal_add("snapshot.delete", {"name", .text = name});
    return result;
}

static uint64_t number_of(const cJSON *object, const char *name)
{
    double number = cJSON_GetNumberValue(json_member(object, name));

    return number >= 0 && number < 0x1p63 ? (uint64_t)number : 0;
}

void snapshot_finish_hash(SHA2_CTX *hash, char text[SNAPSHOT_HASH_SIZE])
{
    uint8_t digest[SHA256_DIGEST_LENGTH];

    SHA256Final(digest, hash);
    hex_encode(text, digest, sizeof digest);
}

/* These decide what a restore removes, so one wrong bit in them is worse than one in the archive.
 */
static const char *hash_settings(const struct snapshot *snapshot, char text[SNAPSHOT_HASH_SIZE])
{
    SHA2_CTX hash;

    SHA256Init(&hash);
    for (size_t i = 0; i <= snapshot->exclude.count; i++) {
        const char *setting = i ? snapshot->exclude.items[i - 1] : snapshot->path;
        SHA256Update(&hash, (const uint8_t *)setting, strlen(setting) + 1);
    }
    snapshot_finish_hash(&hash, text);
    return text;
}

/* There is room for its patterns. */
static bool take_manifest(struct snapshot *snapshot)
{
    const cJSON *json = snapshot->json, *item, *exclude = json_member(json, "exclude");
    const char *hash = json_member_text(json, "sha256"),
               *settings = json_member_text(json, "settings_sha256");
    char expected[SNAPSHOT_HASH_SIZE];
    struct strings *patterns = &snapshot->exclude;

    snapshot->path = json_member_text(json, "path");
    snapshot->created_at = json_member_text(json, "created_at");
    snapshot->size_bytes = number_of(json, "size_bytes");
    snapshot->members = number_of(json, "members");
    cJSON_ArrayForEach (item, exclude) {
        if (!(patterns->items[patterns->count++] = cJSON_GetStringValue(item)))
            return false;
    }
    if (!hash || strlen(hash) != SNAPSHOT_HASH_SIZE - 1)
        return false;
    (void)stpcpy(snapshot->sha256, hash);
    return number_of(json, "format") && cJSON_IsArray(exclude) && snapshot->created_at &&
           snapshot->path && *snapshot->path == '/' && settings &&
           strcmp(settings, hash_settings(snapshot, expected)) == 0;
}

int snapshot_read(const struct store *store, const char *name, struct snapshot *snapshot,
                  struct error *err)
{
    scoped_fd int fd = store_open_file(store, name, MANIFEST_NAME, err);
    scoped_buf struct buf text = {0};

    snapshot->name = name;
    if (fd < 0)
        return -1;
    bool failed = fd_read_all(fd, MAX_MANIFEST_BYTES, &text, err) < 0 ||
                  (text.len && json_parse(text.data, text.len, &snapshot->json, err) < 0);
    if (failed && (err->code == ERROR_BUSY || errno_is_fault(err->errnum)))
        return -1;
    if (number_of(snapshot->json, "format") > SNAPSHOT_FORMAT)
        return error_set(err, ERROR_UNSUPPORTED, "snapshot %s has the format of a later version",
                         name);
    int patterns = cJSON_GetArraySize(cJSON_GetObjectItemCaseSensitive(snapshot->json, "exclude"));
    snapshot->exclude.items = arena_alloc(&snapshot->arena, (size_t)patterns + 1, sizeof(char *));
    if (!snapshot->exclude.items)
        return error_no_memory(err);
    if (!snapshot->json || !take_manifest(snapshot))
        return error_set(err, ERROR_CONFLICT, "snapshot %s is damaged: its manifest is not whole",
                         name);
    return 0;
}

void snapshot_write(struct buf *out, const struct snapshot *snapshot)
{
    char hash[SNAPSHOT_HASH_SIZE];

    json_open(out, NULL, '{');
    json_uint(out, "format", SNAPSHOT_FORMAT);
    json_string(out, "name", snapshot->name);
    json_string(out, "path", snapshot->path);
    json_open(out, "exclude", '[');
    for (size_t i = 0; i < snapshot->exclude.count; i++)
        json_string(out, NULL, snapshot->exclude.items[i]);
    json_close(out, ']');
    json_string(out, "created_at", snapshot->created_at);
    json_uint(out, "members", snapshot->members);
    json_uint(out, "size_bytes", snapshot->size_bytes);
    json_string(out, "sha256", snapshot->sha256);
    json_string(out, "settings_sha256", hash_settings(snapshot, hash));
    json_close(out, '}');
}

void snapshot_done(struct snapshot *snapshot)
{
    json_done(&snapshot->json);
    arena_done(&snapshot->arena);
}
