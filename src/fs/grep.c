/*
 * A window slides over each file. The search stays a margin away from both its edges, so that what
 * a match shows, and all that it needs to look at, is always in the window.
 */
#include "execd/fs/grep.h"

#include <fcntl.h>
#include <string.h>

#include "execd/base/utf8.h"
#include "execd/fs/reader.h"
#include "literal.h"
#include "regex.h"

#define MARGIN_BYTES (GREP_TEXT_BYTES + 8)
#define WINDOW_BYTES FS_BLOCK_BYTES

struct scan {
    int fd;
    const char *path;
    uint64_t unread; /* going by its size */
    bool ended;      /* the window holds the file's end */
    size_t len, at;
    bool skipping;  /* to the end of a line that has matched */
    size_t counted; /* `line` is that of this place */
    uint64_t line;
};

struct grep {
    struct walk walk;
    struct bytes needle; /* or empty, for the regex */
    bool ignore_case;
    struct regex regex;
    struct scan scan;
    char window[WINDOW_BYTES];
};

static int compile(struct grep *grep, const struct grep_request *request, struct error *err)
{
    const char *pattern = request->pattern;
    size_t len = strlen(pattern);
    bool plain = !request->regex || !strpbrk(pattern, "\\^$.|?*+()[{");

    if (!len || len > GREP_MAX_PATTERN_BYTES)
        return error_invalid(err, "pattern must have 1 to %d bytes", GREP_MAX_PATTERN_BYTES);
    if (strchr(pattern, '\n'))
        return error_invalid(err, "pattern: a match cannot span lines");
    for (size_t i = 0; request->ignore_case && i < len; i++)
        plain &= (unsigned char)pattern[i] < 0x80;
    grep->ignore_case = request->ignore_case;
    if (!plain)
        return regex_compile(&grep->regex, pattern, !request->regex, request->ignore_case, err);
    grep->needle = (struct bytes){pattern, len};
    return 0;
}

static void begin_scan(struct grep *grep, int fd, const char *path, const struct stat *info)
{
    grep->scan =
        (struct scan){fd, path, info->st_size ? (uint64_t)info->st_size : UINT64_MAX, .line = 1};
    regex_restart(&grep->regex);
}

int grep_open(struct grep **made, const struct fs *fs, const char *path,
              const struct grep_request *request, struct error *err)
{
    struct grep *grep = *made = malloc(sizeof *grep);
    struct stat info;

    if (!grep)
        return error_no_memory(err);
    memset(grep, 0, offsetof(struct grep, window));
    grep->scan.fd = -1;
    if (compile(grep, request, err) < 0)
        return -1;
    if (walk_open(&grep->walk, fs, path, &request->choice, err) == 0)
        return 0;
    int fd = err->errnum || err->code != ERROR_INVALID_ARGUMENT
                 ? -1
                 : reader_open(AT_FDCWD, path, path, &info, err);
    if (fd >= 0)
        begin_scan(grep, fd, path, &info);
    return fd < 0 ? -1 : 0;
}

static int next_file(struct grep *grep, struct error *err)
{
    struct walk *walk = &grep->walk;
    int event = walk_next(walk, err);
    struct stat info;

    if (event != WALK_ENTRY || walk->type != DT_REG)
        return event < 0 ? -1 : event == WALK_END ? GREP_END : GREP_PASSED;
    scoped_fd int fd =
        fs_open(walk->dir, walk->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
    if (fd < 0 || fstat(fd, &info) < 0)
        return walk_excuse(walk, errno, err) < 0 ? -1 : GREP_PASSED;
    if (S_ISREG(info.st_mode))
        begin_scan(grep, move_fd(&fd), walk->path, &info);
    return GREP_PASSED;
}

static void count_lines(struct grep *grep, size_t up_to)
{
    struct scan *scan = &grep->scan;

    if (up_to > scan->counted) {
        scan->line += count_newlines(grep->window + scan->counted, up_to - scan->counted);
        scan->counted = up_to;
    }
}

/* Returns 0 for a file that proves binary, or -1 with errno set. */
static int slide(struct grep *grep)
{
    struct scan *scan = &grep->scan;
    size_t dropped = scan->at > MARGIN_BYTES ? scan->at - MARGIN_BYTES : 0;
    bool first = !scan->len;

    count_lines(grep, dropped);
    memmove(grep->window, grep->window + dropped, scan->len - dropped);
    scan->len -= dropped;
    scan->at -= dropped;
    scan->counted -= dropped;

    /* No further than its size, which spares a read, and ends a file that keeps growing. */
    size_t wanted = (size_t)min_of(WINDOW_BYTES - scan->len, scan->unread);
    ssize_t got = reader_fill(scan->fd, grep->window + scan->len, wanted);
    if (got < 0 || memchr(grep->window + scan->len, '\0', (size_t)got))
        return got < 0 ? -1 : 0;
    scan->len += (size_t)got;
    scan->unread -= (uint64_t)got;
    scan->ended = (size_t)got < wanted || !scan->unread;
    size_t mark = first ? utf8_bom_length(grep->window, scan->len) : 0;
    if (mark)
        memmove(grep->window, grep->window + mark, scan->len -= mark);
    return 1;
}

/* Moves `at` to the end of the next match, or on towards `stop`. */
static bool search(struct grep *grep, size_t stop)
{
    struct scan *scan = &grep->scan;
    const char *from = grep->window + scan->at;

    if (scan->skipping) {
        const char *newline = memchr(from, '\n', stop - scan->at);
        scan->skipping = !newline;
        scan->at = newline ? (size_t)(newline - grep->window) + 1 : stop;
        if (!newline)
            return false;
        from = newline + 1;
    }
    if (!grep->needle.len)
        return regex_search(&grep->regex, (struct bytes){grep->window, scan->len}, &scan->at, stop);
    size_t end = min_of(stop + grep->needle.len - 1, scan->len);
    const char *found =
        literal_find((struct bytes){from, end - scan->at}, grep->needle, grep->ignore_case);
    /* Its start, which is in the same line and keeps the margin. */
    scan->at = found ? (size_t)(found - grep->window) : stop;
    return found != NULL;
}

static void describe(struct grep *grep, struct grep_match *match)
{
    struct scan *scan = &grep->scan;
    const char *window = grep->window, *at = window + scan->at;
    size_t behind = min_of(scan->at, MARGIN_BYTES),
           ahead = min_of(scan->len - scan->at, MARGIN_BYTES);
    const char *start = memrchr(at - behind, '\n', behind), *end = memchr(at, '\n', ahead);

    start = start ? start + 1 : at - behind;
    end = !end ? at + ahead : end - (end > start && end[-1] == '\r');
    count_lines(grep, scan->at);
    *match = (struct grep_match){scan->path, scan->line, .cut = end - start > GREP_TEXT_BYTES};
    if (match->cut) {
        start =
            max_of(start, min_of(at - min_of(behind, GREP_TEXT_BYTES / 2), end - GREP_TEXT_BYTES));
        end = start + GREP_TEXT_BYTES;
        for (int i = 0; i < 3 && utf8_is_continuation(*start); i++)
            start++;
        end -= utf8_unfinished(start, (size_t)(end - start));
    }
    match->text = (struct bytes){start, (size_t)(end - start)};
    scan->skipping = true;
    regex_restart(&grep->regex);
}

int grep_next(struct grep *grep, struct grep_match *match, struct error *err)
{
    struct scan *scan = &grep->scan;

    if (scan->fd < 0)
        return next_file(grep, err);
    if (!scan->ended && scan->at + MARGIN_BYTES >= scan->len) {
        int read = slide(grep);
        if (read < 0 && !grep->walk.fs)
            return fs_errno(err, errno, "read %s", scan->path);
        /* Some files, such as a process's memory, always answer so. The rest can be searched. */
        if (read < 0 && errno == EIO)
            grep->walk.unreadable++;
        else if (read < 0 && walk_excuse(&grep->walk, errno, err) < 0)
            return -1;
        if (read <= 0) {
            close_fd(&scan->fd);
            return GREP_PASSED;
        }
    }
    if (search(grep, scan->ended ? scan->len : scan->len - MARGIN_BYTES)) {
        describe(grep, match);
        return GREP_MATCH;
    }
    if (scan->ended && scan->at >= scan->len)
        close_fd(&scan->fd);
    return GREP_PASSED;
}

uint64_t grep_unreadable(const struct grep *grep)
{
    return grep->walk.unreadable;
}

void grep_free(struct grep *grep)
{
    if (!grep)
        return;
    close_fd(&grep->scan.fd);
    regex_done(&grep->regex);
    walk_done(&grep->walk);
    free(grep);
}
