#include "execd/fs/etag.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

#define BILLION 1000000000
#define CLOCK_STEP_MS 11

static uint64_t nanoseconds(struct timespec time)
{
    return (uint64_t)time.tv_sec * BILLION + (uint64_t)time.tv_nsec;
}

const char *etag_of(const struct stat *info, char tag[ETAG_SIZE])
{
    (void)snprintf(tag, ETAG_SIZE, "\"%" PRIx64 "-%" PRIx64 "-%" PRIx64 "-%" PRIx64 "\"",
                   (uint64_t)info->st_ino, (uint64_t)info->st_size, nanoseconds(info->st_mtim),
                   nanoseconds(info->st_ctim) - nanoseconds(info->st_mtim));
    return tag;
}

bool etag_listed(const char *header, const struct stat *info, bool weak)
{
    static const char separators[] = ", \t\"";
    char tag[ETAG_SIZE];
    size_t tag_len = strlen(etag_of(info, tag)) - 2;

    if (strcmp(header, "*") == 0)
        return true;
    for (size_t len, counts = true; *(header += strspn(header, separators)); header += len) {
        len = strcspn(header, separators);
        if (counts && len == tag_len && memcmp(header, tag + 1, len) == 0)
            return true;
        counts = weak || strncmp(header, "W/", 2) != 0;
    }
    return false;
}

int etag_check_match(const char *header, const char *path, const struct stat *info,
                     struct error *err)
{
    if (!header || (info && etag_listed(header, info, false)))
        return 0;
    return error_set(err, ERROR_PRECONDITION_FAILED, "%.300s %s (If-Match)", path,
                     info ? "has changed" : "does not exist");
}

void etag_renew(int fd, const struct stat *before)
{
    uint64_t old = nanoseconds(before->st_mtim), next = old + 1;
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT},
                                     {(time_t)(next / BILLION), (long)(next % BILLION)}};
    struct stat now;

    /* Unsigned: a time that has moved on, or was far in the future, gives a huge difference. */
    if (fstat(fd, &now) < 0 || old - nanoseconds(now.st_mtim) > BILLION || futimens(fd, times) == 0)
        return;
    /* Only the owner may choose a time. Any writer may ask for the present. */
    (void)poll(NULL, 0, CLOCK_STEP_MS);
    (void)futimens(fd, NULL);
}
