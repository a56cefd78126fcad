/*
 * A folder that appears is watched first and searched second, so what was made in it meanwhile is
 * reported at least once. No descriptor is kept on the root: that would put off word of its
 * removal. A file is watched through its folder, since a save often replaces it.
 */
#include "execd/fs/watch.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/inotify.h>

#include "execd/base/codec.h"
#include "execd/fs/temp.h"
#include "execd/fs/walk.h"
#include "watch_table.h"

#define QUEUE_BYTES (16 * KIB)
/* How long the second half of a rename may take to show. */
#define PAIR_WAIT_MS 10

enum search {
    SEARCH_NONE,
    SEARCH_FIRST,    /* silent; ends in WATCH_READY */
    SEARCH_OVERFLOW, /* silent; ends in WATCH_OVERFLOW */
    SEARCH_NEW,      /* reports what is in folders that were not watched */
    SEARCH_OPENED,   /* the same, but only if the folder itself was not */
};

struct watch {
    const struct fs *fs;
    const char *root; /* "" for / */
    char *only;       /* the name of a watched file */
    bool recursive, ended;
    struct globs exclude;
    struct watch_table table;
    int root_number;

    enum search search;
    struct walk walk;
    struct buf fresh; /* for each level of the walk, whether its folder is new */

    struct buf path, from;
    size_t at, len;
    _Alignas(struct inotify_event) char queue[QUEUE_BYTES];
};

static const char *show(const struct watch *watch, struct buf *out, const char *folder,
                        const char *name)
{
    out->len = 0;
    buf_add_string(out, watch->root);
    buf_add_string(out, watch->only ? "" : folder);
    buf_add(out, "/", !watch->only && (*name || !out->len));
    buf_add_string(out, watch->only ? "" : name);
    return buf_string(out);
}

/* `path` is whole. */
static bool is_hidden(const struct watch *watch, const char *path, bool is_dir)
{
    const char *name = strrchr(path, '/') + 1;

    return temp_purpose_of(name) != TEMP_NOT_OURS ||
           (!watch->only && globs_match(&watch->exclude, path + strlen(watch->root) + 1, is_dir));
}

/* `folder` is a path from the root. Returns -1 with errno set. */
static int open_folder(const struct watch *watch, const char *folder)
{
    scoped_fd int root = fs_open(AT_FDCWD, *watch->root ? watch->root : "/", O_PATH | O_DIRECTORY);

    return root < 0 ? -1 : fs_open_beneath(root, folder, strlen(folder));
}

static bool is_at_its_path(const struct watch *watch, const struct watched *folder)
{
    scoped_fd int dir = open_folder(watch, folder->path);
    struct stat info;

    /* A lack of descriptors, or of rights, says nothing about where it is. */
    return dir < 0 || fstat(dir, &info) < 0 ? !fs_vanished(errno) : watched_is(folder, &info);
}

static void end_with_root(struct watch *watch, struct watch_event *event)
{
    watch->ended = true;
    *event = (struct watch_event){WATCH_REMOVE, show(watch, &watch->path, "", ""),
                                  .is_dir = !watch->only};
}

/* A folder that has gone or is closed to the user cannot be watched, and ends nothing. */
static int excuse(const struct error *err)
{
    return fs_vanished(err->errnum) || err->errnum == EACCES ? 0 : -1;
}

/* `path` is whole. */
static int begin_search(struct watch *watch, enum search search, const char *path,
                        struct error *err)
{
    const char *folder = strcmp(path, "/") == 0 ? "" : path + strlen(watch->root);
    scoped_fd int dir = open_folder(watch, folder);
    int is_new = dir < 0 ? fs_errno(err, errno, "watch %s", path)
                         : watch_table_add(&watch->table, dir, folder, path, err);

    if (search == SEARCH_OPENED && is_new == 0)
        return 0;
    watch->search = search == SEARCH_OPENED ? SEARCH_NEW : search;
    watch->fresh.len = 0;
    buf_add_char(&watch->fresh, (char)(is_new > 0));
    if (is_new >= 0 && (!watch->recursive ||
                        walk_open_at(&watch->walk, watch->fs, dir, ".", path,
                                     &(struct walk_choice){.skip_unreadable = true}, err) == 0))
        return 0;
    return search == SEARCH_FIRST ? -1 : excuse(err);
}

static void end_search(struct watch *watch, struct watch_event *event)
{
    if (watch->search == SEARCH_OVERFLOW && !watch->only)
        watch_table_drop_unseen(&watch->table);
    /* Word of the root's removal may have been among what was lost. */
    watch->ended |= !watch_table_find(&watch->table, watch->root_number);
    if (watch->search != SEARCH_NEW)
        event->type = watch->search == SEARCH_FIRST ? WATCH_READY : WATCH_OVERFLOW;
    watch->search = SEARCH_NONE;
    walk_done(&watch->walk);
}

/* A rename above it can bring a watched folder under an exclusion. */
static void drop_hidden(struct watch *watch)
{
    struct walk *walk = &watch->walk;
    struct error ignored;
    struct stat info;

    if (watch->search != SEARCH_NEW || watch->fresh.data[walk_level(walk)] ||
        walk_stat(walk, &info, &ignored) <= 0)
        return;
    struct watched *folder = watch_table_find_folder(&watch->table, &info);
    if (folder)
        watch_table_drop_tree(&watch->table, folder);
}

static int search_on(struct watch *watch, struct watch_event *event, struct error *err)
{
    struct walk *walk = &watch->walk;
    int step = walk_next(walk, err);

    /* A folder that is moved under the search makes an event, and so another search. */
    if (step == WALK_END || (step < 0 && err->code == ERROR_CONFLICT))
        end_search(watch, event);
    else if (step < 0 || watch->fresh.failed)
        return step < 0 ? -1 : error_no_memory(err);
    if (step != WALK_ENTRY)
        return 0;
    bool is_dir = walk->type == DT_DIR;
    if (is_hidden(watch, walk->path, is_dir)) {
        if (is_dir)
            drop_hidden(watch);
        walk_skip(walk);
        return 0;
    }
    watch->fresh.len = walk_level(walk) + 1;
    if (watch->search == SEARCH_NEW && watch->fresh.data[walk_level(walk)])
        *event = (struct watch_event){WATCH_CREATE, walk->path, .is_dir = is_dir};
    if (!is_dir)
        return 0;
    scoped_fd int dir = fs_open(walk->dir, walk->name, O_PATH | O_DIRECTORY | O_NOFOLLOW);
    int is_new = dir < 0 ? fs_errno(err, errno, "watch %s", walk->path)
                         : watch_table_add(&watch->table, dir, walk->path + strlen(watch->root),
                                           walk->path, err);
    buf_add_char(&watch->fresh, (char)(is_new > 0));
    if (is_new < 0)
        walk_skip(walk);
    return is_new < 0 ? excuse(err) : 0;
}

/* The next of the kernel's events, left in the queue, or NULL. Earlier ones are then gone. */
static const struct inotify_event *peek(struct watch *watch, int wait_ms)
{
    if (watch->at == watch->len) {
        if (wait_ms)
            (void)poll(&(struct pollfd){watch->table.fd, POLLIN, 0}, 1, wait_ms);
        ssize_t got = read(watch->table.fd, watch->queue, sizeof watch->queue);
        watch->at = 0;
        watch->len = (size_t)max_of(got, 0);
    }
    return watch->len ? (const struct inotify_event *)(watch->queue + watch->at) : NULL;
}

/* Takes it off the queue, and gives its whole path; NULL if it is none of the caller's business. */
static const char *take(struct watch *watch, const struct inotify_event *raw, struct buf *out)
{
    const struct watched *folder = watch_table_find(&watch->table, raw->wd);

    watch->at += sizeof *raw + raw->len;
    if (!folder || !raw->len || (watch->only && strcmp(raw->name, watch->only) != 0))
        return NULL;
    const char *path = show(watch, out, folder->path, raw->name);
    return path && !is_hidden(watch, path, raw->mask & IN_ISDIR) ? path : NULL;
}

static void take_own_event(struct watch *watch, const struct inotify_event *raw,
                           struct watch_event *event)
{
    struct watched *folder = watch_table_find(&watch->table, raw->wd);
    watch->at += sizeof *raw + raw->len;
    if (folder && raw->wd == watch->root_number) {
        end_with_root(watch, event);
    } else if (folder && (raw->mask & IN_MOVE_SELF)) {
        /* If it has moved within the tree, the search of its new place has told us. */
        if (!is_at_its_path(watch, folder))
            watch_table_drop_tree(&watch->table, folder);
    } else if (folder) {
        watch_table_drop(&watch->table, folder);
    }
}

static void take_move(struct watch *watch, const struct inotify_event *raw,
                      struct watch_event *event)
{
    uint32_t cookie = raw->cookie;
    enum temp_purpose purpose = temp_purpose_of(raw->name);
    /* A watched file that a rename brings has most likely been saved, by an editor. */
    bool replaces = purpose == TEMP_REPLACES || (watch->only && purpose == TEMP_NOT_OURS);
    const char *from = take(watch, raw, &watch->from);
    const struct inotify_event *next = peek(watch, PAIR_WAIT_MS);
    const char *to = next && (next->mask & IN_MOVED_TO) && next->cookie == cookie
                         ? take(watch, next, &watch->path)
                         : NULL;

    event->path = to ? to : from;
    event->from = to ? from : NULL;
    if (from)
        event->type = to ? WATCH_RENAME : WATCH_REMOVE;
    else if (to)
        event->type = replaces ? WATCH_WRITE : WATCH_CREATE;
}

/* The kernel reports some changes to a file without a name, such as a draft, under "#INODE". */
static bool is_nameless(const struct inotify_event *raw, const char *path)
{
    uint64_t inode;

    if (*raw->name != '#' || !decimal_parse(raw->name + 1, &inode))
        return false;
    scoped_fd int fd = fs_open(AT_FDCWD, path, O_PATH | O_NOFOLLOW);
    return fd < 0 && !errno_is_fault(errno);
}

static int take_event(struct watch *watch, const struct inotify_event *raw,
                      struct watch_event *event, struct error *err)
{
    uint32_t mask = raw->mask;

    event->is_dir = mask & IN_ISDIR;
    if (mask & IN_Q_OVERFLOW) {
        watch->at += sizeof *raw + raw->len;
        watch->table.round++;
        watch->search = SEARCH_OVERFLOW;
        return watch->only
                   ? 0
                   : begin_search(watch, SEARCH_OVERFLOW, *watch->root ? watch->root : "/", err);
    }
    if (mask & IN_ATTRIB) {
        const char *path = take(watch, raw, &watch->path);
        return path && event->is_dir ? begin_search(watch, SEARCH_OPENED, path, err) : 0;
    }
    if (mask & (IN_MOVE_SELF | IN_DELETE_SELF | IN_IGNORED | IN_UNMOUNT)) {
        take_own_event(watch, raw, event);
    } else if (mask & IN_MOVED_FROM) {
        take_move(watch, raw, event);
    } else if ((event->path = take(watch, raw, &watch->path)) &&
               !((mask & IN_MODIFY) && is_nameless(raw, event->path))) {
        event->type = mask & IN_DELETE   ? WATCH_REMOVE
                      : mask & IN_MODIFY ? WATCH_WRITE
                                         : WATCH_CREATE;
    }
    if (watch->path.failed || watch->from.failed)
        return error_no_memory(err);
    bool arrived = event->type == WATCH_CREATE || event->type == WATCH_RENAME;
    return arrived && event->is_dir && watch->recursive
               ? begin_search(watch, SEARCH_NEW, event->path, err)
               : 0;
}

int watch_next(struct watch *watch, struct watch_event *event, struct error *err)
{
    *event = (struct watch_event){.type = WATCH_PASSED};
    if (watch->search)
        return search_on(watch, event, err);
    const struct inotify_event *raw = watch->ended ? NULL : peek(watch, 0);
    if (raw)
        return take_event(watch, raw, event, err);
    event->type = watch->ended ? WATCH_END : WATCH_QUIET;
    /* No event tells that a folder above the root has been renamed. */
    const struct watched *root = watch_table_find(&watch->table, watch->root_number);
    if (!watch->ended && !watch->only && root && !is_at_its_path(watch, root))
        end_with_root(watch, event);
    return 0;
}

int watch_open(struct watch **made, const struct fs *fs, const char *path, bool recursive,
               struct globs exclude, struct error *err)
{
    struct watch *watch = *made = calloc(1, sizeof *watch);
    scoped_place struct place place = PLACE_NONE;

    if (!watch)
        return error_no_memory(err);
    watch->fs = fs;
    watch->root = path[1] ? path : "";
    watch->exclude = exclude;
    watch->table.fd = -1;
    if (place_find(&place, path, PLACE_FOLLOW | PLACE_EXISTING, err) < 0 ||
        watch_table_open(&watch->table, err) < 0)
        return -1;
    if (S_ISDIR(place.info.st_mode)) {
        watch->recursive = recursive;
        /* A folder that is closed to the user may be opened later. */
        watch->table.more_events = recursive && geteuid() != 0 ? IN_ATTRIB : 0;
        if (begin_search(watch, SEARCH_FIRST, path, err) < 0)
            return -1;
    } else {
        scoped_mem char *folder = strndup(path, (size_t)(strrchr(path, '/') - path) + 1);
        if (!folder || !(watch->only = strdup(place.name)))
            return error_no_memory(err);
        if (watch_table_add(&watch->table, place.dir, "", folder, err) < 0)
            return -1;
        watch->search = SEARCH_FIRST;
    }
    watch->root_number = ((const struct watched *)watch->table.items.data)->number;
    return 0;
}

int watch_fd(const struct watch *watch)
{
    return watch->table.fd;
}

void watch_free(struct watch *watch)
{
    if (!watch)
        return;
    walk_done(&watch->walk);
    watch_table_done(&watch->table);
    buf_done(&watch->fresh);
    buf_done(&watch->path);
    buf_done(&watch->from);
    free(watch->only);
    free(watch);
}
