#include "execd/base/log.h"

#include <poll.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "execd/base/clock.h"
#include "execd/base/utf8.h"

/* Escaped, a line stays within PIPE_BUF, so a pipe that polls writable takes it whole. */
#define TEXT_SIZE 800

static unsigned long dropped_lines;

static bool write_line(const char *text)
{
    char line[TEXT_SIZE * 4 + 1];
    size_t len = 0;

    for (size_t left = strlen(text); left;) {
        enum utf8_kind kind;
        size_t size = utf8_next(text, left, &kind);
        unsigned char c = (unsigned char)*text;
        bool control = c < 0x20 || c == 0x7F || (c == 0xC2 && (unsigned char)text[1] < 0xA0);
        if (kind != UTF8_VALID || control) {
            size = 1;
            len += (size_t)snprintf(line + len, 5, "\\x%02x", c);
        } else {
            memcpy(line + len, text, size);
            len += size;
        }
        text += size;
        left -= size;
    }
    line[len++] = '\n';
    return write(STDERR_FILENO, line, len) > 0;
}

static bool try_event(const char *name, const char *details)
{
    struct pollfd target = {.fd = STDERR_FILENO, .events = POLLOUT};
    char now[CLOCK_TEXT_SIZE];
    char text[TEXT_SIZE];

    if (poll(&target, 1, 0) <= 0 || !(target.revents & POLLOUT))
        return false;
    clock_format(clock_unix_ms(), now);
    (void)snprintf(text, sizeof text, "%s %.40s %.700s", now, name, details);
    return write_line(text);
}

void log_event(const char *name, const char *format, ...)
{
    char details[TEXT_SIZE];
    va_list args;

    if (dropped_lines) {
        (void)snprintf(details, sizeof details, "lines=%lu", dropped_lines);
        if (try_event("log.dropped", details))
            dropped_lines = 0;
    }
    va_start(args, format);
    (void)vsnprintf(details, sizeof details, format, args);
    va_end(args);
    if (!try_event(name, details))
        dropped_lines++;
}

void log_fatal(const char *message)
{
    char text[TEXT_SIZE];

    (void)snprintf(text, sizeof text, "execd: %s", message);
    (void)write_line(text);
}
