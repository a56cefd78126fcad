#include "execd/fs/reader.h"

#include <fcntl.h>

int reader_open(int dir, const char *name, const char *path, struct stat *info, struct error *err)
{
    /* Merely to open a FIFO wakes its writer, and a device may do anything. */
    scoped_fd int look = fs_open(dir, name, O_PATH);

    if (look < 0 || fstat(look, info) < 0)
        return fs_errno(err, errno, "open %s", path);
    if (fs_need_regular(path, info->st_mode, err) < 0)
        return -1;
    scoped_fd int fd = fs_open(dir, name, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (fd < 0 || fstat(fd, info) < 0)
        return fs_errno(err, errno, "open %s", path);
    return fs_need_regular(path, info->st_mode, err) < 0 ? -1 : move_fd(&fd);
}

ssize_t reader_fill(int fd, char *to, size_t size)
{
    size_t len = 0;

    for (ssize_t got = 1; got > 0 && len < size; len += (size_t)max_of(got, 0)) {
        /* Files such as /proc/kmsg would wait for more. What they have now is all. */
        if ((got = read(fd, to + len, size - len)) < 0 && errno != EAGAIN)
            return -1;
    }
    return (ssize_t)len;
}
