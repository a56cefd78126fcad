#include "execd/base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <syslog.h>
#include <unistd.h>

#include "execd/base/clock.h"
#include "execd/base/codec.h"
#include "execd/base/utf8.h"

/* Escaped, a line stays within PIPE_BUF, so a pipe that polls writable takes it whole. */
#define TEXT_SIZE 800

static unsigned long dropped_lines;

static int log_fd = STDERR_FILENO, log_level = LOG_INFO;

int log_configure(int level, const char *path, struct error *err)
{
    int fd =
        path ? open(path, O_WRONLY | O_APPEND | O_CREAT | O_NONBLOCK | O_CLOEXEC, 0644) : log_fd;

    if (fd < 0)
        return error_errno(err, errno, "--log-file %s", path);
    log_fd = fd;
    log_level = level;
    return 0;
}

static int level_of(const char *name)
{
    static const char *const routine[] = {"daemon.listening",
                                          "daemon.ready",
                                          "daemon.stopping",
                                          "daemon.stopped",
                                          "init.start",
                                          "init.exit",
                                          "process.start",
                                          "process.exit",
                                          "session.create",
                                          "session.delete",
                                          NULL};

    return choice_parse(routine, name) < 0 ? LOG_WARNING : LOG_INFO;
}

static bool write_line(int fd, const char *text)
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
    return write(fd, line, len) > 0;
}

static bool try_event(const char *name, const char *details)
{
    struct pollfd target = {.fd = log_fd, .events = POLLOUT};
    char now[CLOCK_TEXT_SIZE];
    char text[TEXT_SIZE];

    if (poll(&target, 1, 0) <= 0 || !(target.revents & POLLOUT))
        return false;
    clock_format(clock_unix_ms(), now);
    (void)snprintf(text, sizeof text, "%s %.40s %.700s", now, name, details);
    return write_line(log_fd, text);
}

void log_event(const char *name, const char *format, ...)
{
    char details[TEXT_SIZE];
    va_list args;

    if (log_level < LOG_INFO && log_level < level_of(name))
        return;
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
    (void)write_line(STDERR_FILENO, text);
}
