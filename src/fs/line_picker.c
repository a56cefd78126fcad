#include "execd/fs/line_picker.h"

#include <string.h>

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
