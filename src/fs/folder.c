#include "folder.h"

#include <limits.h>
#include <string.h>
#include <sys/syscall.h>

/* FUSE allows longer names than NAME_MAX. */
#define NAME_SIZE PATH_MAX
#define READ_BYTES (32 * KIB)

struct kernel_entry {
    uint64_t inode, offset;
    unsigned short size;
    unsigned char type;
    char name[];
};

/* The names that one reading keeps: above `after`, and unless that is empty, below `before`. */
struct part {
    char after[NAME_SIZE], before[NAME_SIZE];
};

/* musl's qsort would be a tenth of a listing's time. `spare` has as much room as `records`. */
static void merge_sort(char **records, char **spare, size_t count)
{
    for (size_t width = 1; width < count; width *= 2) {
        for (size_t start = 0; start + width < count; start += 2 * width) {
            char **to = records + start, **right = to + width;
            char **end = records + min_of(start + 2 * width, count);
            for (size_t i = 0; i < width; i++)
                spare[i] = to[i];
            for (char **left = spare; left < spare + width;)
                *to++ = right < end && strcmp(*right + 1, *left + 1) < 0 ? *right++ : *left++;
        }
    }
}

static bool sort(struct folder *folder)
{
    char *at = folder->records.data;

    free(folder->sorted);
    if (!(folder->sorted = calloc(2 * folder->count + 1, sizeof(char *))))
        return false;
    for (size_t i = 0; i < folder->count; i++, at += strlen(at + 1) + 2)
        folder->sorted[i] = at;
    merge_sort(folder->sorted, folder->sorted + folder->count, folder->count);
    return true;
}

static bool is_in(const struct part *part, const char *name)
{
    return strcmp(name, part->after) > 0 && (!*part->before || strcmp(name, part->before) < 0);
}

/* Leaves the later names to another reading. */
static bool narrow(struct folder *folder, struct part *part)
{
    char *to = folder->records.data, *end = to + folder->records.len;

    if (!sort(folder))
        return false;
    (void)stpcpy(part->before, folder->sorted[folder->count / 4 * 3] + 1);
    folder->count = 0;
    for (char *at = to, *next; at < end; at = next) {
        next = at + strlen(at + 1) + 2;
        if (is_in(part, at + 1)) {
            to = (char *)memmove(to, at, (size_t)(next - at)) + (next - at);
            folder->count++;
        }
    }
    folder->records.len = (size_t)(to - folder->records.data);
    return true;
}

static bool add(struct folder *folder, struct part *part, const struct kernel_entry *entry)
{
    const char *name = entry->name;
    size_t len = strlen(name);

    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0 || len >= NAME_SIZE || !is_in(part, name))
        return true;
    buf_add_char(&folder->records, (char)entry->type);
    buf_add(&folder->records, name, len + 1);
    folder->count++;
    /* Sorting takes two pointers for each. */
    return !folder->records.failed &&
           (folder->records.len + folder->count * 2 * sizeof(char *) < FOLDER_MEMORY_BYTES ||
            narrow(folder, part));
}

static int read_part(struct folder *folder, const struct fs *fs, int fd)
{
    _Alignas(struct kernel_entry) char entries[READ_BYTES];
    struct part part;
    long got;

    *part.before = '\0';
    (void)stpcpy(part.after, folder->count ? folder->sorted[folder->count - 1] + 1 : "");
    if (folder->count && lseek(fd, 0, SEEK_SET) < 0)
        return errno;
    folder->records.len = folder->count = folder->next = 0;
    while ((got = syscall(SYS_getdents64, fd, entries, sizeof entries)) > 0) {
        for (const char *at = entries; at < entries + got;) {
            const struct kernel_entry *entry = (const struct kernel_entry *)at;
            if (!add(folder, &part, entry))
                return ENOMEM;
            at += entry->size;
        }
        if (*fs->cancelled)
            return ECANCELED;
    }
    /* A folder that has been removed is an empty one. */
    if (got < 0 && errno != ENOENT)
        return errno;
    folder->complete = !*part.before;
    return sort(folder) ? 0 : ENOMEM;
}

int folder_next(struct folder *folder, const struct fs *fs, int fd, const char **record)
{
    int errnum = folder->next < folder->count || folder->complete ? 0 : read_part(folder, fs, fd);

    if (errnum) {
        folder->count = folder->next = 0;
        folder->complete = true;
    }
    *record = folder->next < folder->count ? folder->sorted[folder->next++] : NULL;
    return errnum;
}

void folder_done(struct folder *folder)
{
    buf_done(&folder->records);
    free(folder->sorted);
    *folder = (struct folder){0};
}
