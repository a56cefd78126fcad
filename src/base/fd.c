#include "execd/base/fd.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>

#include "execd/base/codec.h"
#include "execd/base/util.h"

int fd_write_all(int fd, const void *data, size_t len)
{
    for (size_t at = 0; at < len;) {
        ssize_t wrote = write(fd, (const char *)data + at, len - at);
        if (wrote < 0 && errno != EINTR)
            return -1;
        if (wrote > 0)
            at += (size_t)wrote;
    }
    return 0;
}

int fd_read_all(int fd, size_t max_bytes, struct buf *out, struct error *err)
{
    for (size_t total = 0; total <= max_bytes;) {
        char *to = buf_reserve(out, 4 * KIB);
        if (!to)
            return error_no_memory(err);
        ssize_t got = read(fd, to, out->cap - out->len);
        if (got == 0)
            return 0;
        if (got < 0 && errno != EINTR)
            return error_errno(err, errno, "read");
        if (got > 0) {
            out->len += (size_t)got;
            total += (size_t)got;
        }
    }
    return error_set(err, ERROR_TOO_LARGE, "larger than %zu bytes", max_bytes);
}

int fd_read_text(int dir, const char *name, char *text, size_t size)
{
    scoped_fd int fd = openat(dir, name, O_RDONLY | O_CLOEXEC);
    ssize_t got = fd < 0 ? -1 : read(fd, text, size - 1);

    if (got < 0)
        return -1;
    text[got] = '\0';
    return 0;
}

int fd_write_text(int dir, const char *name, const char *text)
{
    scoped_fd int fd = openat(dir, name, O_WRONLY | O_CLOEXEC);

    return fd < 0 || write(fd, text, strlen(text)) < 0 ? -1 : 0;
}

char *fd_read_file(int dir, const char *name, size_t max_bytes, struct buf *out, struct error *err)
{
    scoped_fd int fd = openat(dir, name, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        (void)error_errno(err, errno, "open");
    else if (fd_read_all(fd, max_bytes, out, err) < 0)
        return NULL;
    else if (!buf_string(out))
        (void)error_no_memory(err);
    else
        return out->data;
    return NULL;
}

void fd_close_from(int first)
{
#ifdef SYS_close_range
    if (syscall(SYS_close_range, first, ~0U, 0) == 0)
        return;
#endif
    DIR *open_fds = opendir("/proc/self/fd");
    if (!open_fds) {
        for (long fd = min_of(sysconf(_SC_OPEN_MAX), 65536); fd-- > first;)
            (void)close((int)fd);
        return;
    }
    for (const struct dirent *entry; (entry = readdir(open_fds));) {
        uint64_t fd;
        if (decimal_parse(entry->d_name, &fd) && (int)fd >= first && (int)fd != dirfd(open_fds))
            (void)close((int)fd);
    }
    (void)closedir(open_fds);
}

void fd_fill_stdio(void)
{
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        /* These stand in for stdio, so they are the only descriptors that survive an exec. */
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            (void)open("/", O_PATH);
    }
}

uint64_t fd_read_number(int dir, const char *name, uint64_t fallback)
{
    char text[32];

    if (fd_read_text(dir, name, text, sizeof text) < 0 || *text < '0' || *text > '9')
        return fallback;
    return strtoull(text, NULL, 10);
}
