#include "watch_table.h"

#include <string.h>
#include <sys/inotify.h>

#include "execd/fs/watch.h"

#define EVENTS                                                                                     \
    (IN_CREATE | IN_MODIFY | IN_DELETE | IN_MOVE | IN_MOVE_SELF | IN_DELETE_SELF | IN_EXCL_UNLINK)

static struct watched *items_of(const struct watch_table *table)
{
    return (struct watched *)table->items.data;
}

static size_t count_of(const struct watch_table *table)
{
    return table->items.len / sizeof(struct watched);
}

int watch_available(struct error *err)
{
    /* With flags that it refuses, since closing a real instance takes milliseconds. */
    if (inotify_init1(-1) < 0 && errno != EINVAL)
        return error_errno(err, errno, "inotify");
    return 0;
}

int watch_table_open(struct watch_table *table, struct error *err)
{
    if ((table->fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK)) >= 0)
        return 0;
    if (errno == EMFILE)
        return error_set(err, ERROR_BUSY,
                         "the kernel's limit fs.inotify.max_user_instances is reached, or the "
                         "daemon is out of descriptors");
    error_record_errno(err, errno, "inotify");
    error_recode(err, ERROR_UNSUPPORTED);
    return -1;
}

static int compare_numbers(const void *number, const void *item)
{
    return *(const int *)number - ((const struct watched *)item)->number;
}

struct watched *watch_table_find(const struct watch_table *table, int number)
{
    struct watched *found = count_of(table) ? bsearch(&number, items_of(table), count_of(table),
                                                      sizeof *found, compare_numbers)
                                            : NULL;

    return found && found->path ? found : NULL;
}

bool watched_is(const struct watched *watched, const struct stat *info)
{
    return watched->device == info->st_dev && watched->inode == info->st_ino;
}

struct watched *watch_table_find_folder(const struct watch_table *table, const struct stat *info)
{
    for (size_t i = 0; i < count_of(table); i++) {
        if (items_of(table)[i].path && watched_is(&items_of(table)[i], info))
            return &items_of(table)[i];
    }
    return NULL;
}

/* In batches, since each one moves the rest. */
static void compact(struct watch_table *table)
{
    size_t kept = 0;

    if (table->gone < count_of(table) / 2)
        return;
    for (size_t i = 0; i < count_of(table); i++) {
        if (items_of(table)[i].path)
            items_of(table)[kept++] = items_of(table)[i];
    }
    table->items.len = kept * sizeof(struct watched);
    table->gone = 0;
}

static void forget_path(struct watch_table *table, struct watched *watched)
{
    table->path_bytes -= watched->path ? strlen(watched->path) + sizeof *watched : 0;
    free(watched->path);
    watched->path = NULL;
}

int watch_table_add(struct watch_table *table, int dir, const char *path, const char *shown,
                    struct error *err)
{
    char by_fd[FD_PATH_SIZE];
    struct stat info;
    /* By descriptor where possible: that works at any depth, and means this very folder. */
    int number = inotify_add_watch(table->fd, fs_fd_path(dir, by_fd) ? by_fd : shown,
                                   EVENTS | table->more_events);

    if (number < 0 && errno == ENOSPC)
        return error_set(err, ERROR_NO_SPACE,
                         "watch %.300s: the kernel's limit fs.inotify.max_user_watches is reached",
                         shown);
    if (number < 0 || fstat(dir, &info) < 0)
        return fs_errno(err, errno, "watch %s", shown);
    if (table->path_bytes + strlen(path) > WATCH_MEMORY_BYTES)
        return error_set(err, ERROR_TOO_LARGE, "the folders to watch need more than %zu bytes",
                         WATCH_MEMORY_BYTES);
    compact(table);
    struct watched *watched = watch_table_find(table, number);
    bool is_new = !watched;
    char *copy = strdup(path);
    /* The kernel counts upwards, so the order keeps itself. */
    if (!copy || (is_new && !(watched = (void *)buf_reserve(&table->items, sizeof *watched)))) {
        free(copy);
        return error_no_memory(err);
    }
    if (is_new)
        table->items.len += sizeof *watched;
    else
        forget_path(table, watched);
    *watched = (struct watched){number, table->round, info.st_dev, info.st_ino, copy};
    table->path_bytes += strlen(path) + sizeof *watched;
    return is_new;
}

void watch_table_drop(struct watch_table *table, struct watched *watched)
{
    (void)inotify_rm_watch(table->fd, watched->number);
    forget_path(table, watched);
    table->gone++;
}

void watch_table_drop_tree(struct watch_table *table, struct watched *watched)
{
    size_t len = strlen(watched->path);

    for (size_t i = 0; i < count_of(table); i++) {
        struct watched *other = &items_of(table)[i];
        if (other->path && strncmp(other->path, watched->path, len) == 0 && other->path[len] == '/')
            watch_table_drop(table, other);
    }
    watch_table_drop(table, watched);
}

void watch_table_drop_unseen(struct watch_table *table)
{
    for (size_t i = 0; i < count_of(table); i++) {
        if (items_of(table)[i].path && items_of(table)[i].round != table->round)
            watch_table_drop(table, &items_of(table)[i]);
    }
}

void watch_table_done(struct watch_table *table)
{
    for (size_t i = 0; i < count_of(table); i++)
        free(items_of(table)[i].path);
    buf_done(&table->items);
    close_fd(&table->fd);
}
