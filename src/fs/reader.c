#include "execd/fs/reader.h"

#include <fcntl.h>
#include <string.h>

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

/* `len` leaves out the newline, which may not have come yet. */
static void add_joined(struct line_picker *picker, const char *line, size_t len, bool ended,
                       struct buf *out)
{
    bool ends_in_return = len && line[len - 1] == '\r';

    buf_add(out, "\n", picker->owes_newline);
    buf_add(out, "\r", picker->holds_return && len);
    buf_add(out, line, len - ends_in_return);
    picker->holds_return = ends_in_return && !ended;
    picker->owes_newline = ended;
}

bool line_picker_take(struct line_picker *picker, const char *data, size_t len, struct buf *out)
{
    const char *end = data + len;

    buf_add(out, "\r", !len && picker->holds_return);
    while (data < end && picker->passed < picker->last) {
        const char *newline = memchr(data, '\n', (size_t)(end - data));
        size_t line_len = (size_t)((newline ? newline : end) - data);
        if (picker->passed + 1 >= picker->first && picker->joined)
            add_joined(picker, data, line_len, newline, out);
        else if (picker->passed + 1 >= picker->first)
            buf_add(out, data, line_len + (newline != NULL));
        picker->passed += newline != NULL;
        data += line_len + (newline != NULL);
    }
    return len && picker->passed < picker->last;
}
