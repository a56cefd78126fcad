#include "env_file.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "execd/base/env.h"
#include "execd/base/fd.h"
#include "execd/base/log.h"
#include "execd/base/utf8.h"
#include "expand.h"

#define BLANKS " \t\r"
#define MAX_EXPANDED_BYTES (2 * ENV_FILE_MAX_BYTES)

struct parser {
    struct strings env;
    struct buf out; /* the entries so far, each ended by NUL */
    size_t count;
    size_t skipped_bytes;
};

static void add_expanded(struct parser *parser, const char *at, const char *end, bool escapes)
{
    static const char escaped[] = "nrt\\\"", plain[] = "\n\r\t\\\"";

    while (at < end && parser->out.len <= MAX_EXPANDED_BYTES) {
        struct bytes name;
        size_t len = variable_reference(at, &name);
        const char *escape = escapes && *at == '\\' ? strchr(escaped, at[1]) : NULL;
        if (len) {
            const char *value = env_find(parser->env, name.data, name.len);
            buf_add_string(&parser->out, value ? value : "");
            at += len;
        } else if (escape) {
            buf_add_char(&parser->out, plain[escape - escaped]);
            at += 2;
        } else {
            buf_add_char(&parser->out, *at++);
        }
    }
}

static const char *find_closing_quote(const char *opening)
{
    for (const char *at = opening + 1; *at; at++) {
        if (*at == *opening)
            return at;
        at += *opening == '"' && *at == '\\' && at[1];
    }
    return NULL;
}

/* Adds the value at `at`. Returns a place on the line where it ends, or NULL if it is malformed. */
static const char *add_value(struct parser *parser, const char *at)
{
    if (*at != '\'' && *at != '"') {
        const char *end = at + strcspn(at, "\n");
        while (end > at && strchr(BLANKS, end[-1]))
            end--;
        add_expanded(parser, at, end, false);
        return end;
    }
    const char *end = find_closing_quote(at);
    if (!end)
        return NULL;
    const char *rest = end + 1 + strspn(end + 1, BLANKS);
    if (*rest && *rest != '\n' && *rest != '#')
        return NULL;
    if (*at == '"')
        add_expanded(parser, at + 1, end, true);
    else
        buf_add(&parser->out, at + 1, (size_t)(end - at - 1));
    return rest;
}

/* Returns a place on the entry's last line. A malformed line is skipped alone. */
static const char *add_entry(struct parser *parser, const char *line)
{
    size_t start = parser->out.len;
    const char *name = line + strspn(line, BLANKS);
    size_t len = strcspn(name, "=#\n" BLANKS);
    const char *equals = name + len + strspn(name + len, BLANKS);

    if (!len || *equals != '=')
        return line;
    buf_add(&parser->out, name, len);
    buf_add_char(&parser->out, '=');
    const char *end = add_value(parser, equals + 1 + strspn(equals + 1, BLANKS));
    if (!end) {
        parser->out.len = start;
        return line;
    }
    /* It would stop every command from starting, even the one that could mend the file. */
    if (parser->out.len - start >= MAX_ARGUMENT_BYTES && parser->out.len <= MAX_EXPANDED_BYTES) {
        log_event("envs.entry_skipped", "bytes=%zu", parser->out.len - start);
        parser->skipped_bytes += parser->out.len - start;
        parser->out.len = start;
        return end;
    }
    buf_add_char(&parser->out, '\0');
    parser->count++;
    return end;
}

static int parse(struct arena *arena, const char *text, struct strings env, struct strings *entries,
                 struct error *err)
{
    struct parser parser = {.env = env};

    while (*text && parser.out.len + parser.skipped_bytes <= MAX_EXPANDED_BYTES) {
        text = add_entry(&parser, text);
        text += strcspn(text, "\n");
        text += *text == '\n';
    }
    scoped_buf struct buf out = parser.out;
    if (out.len + parser.skipped_bytes > MAX_EXPANDED_BYTES)
        return error_set(err, ERROR_TOO_LARGE, "expands to more than %zu bytes",
                         MAX_EXPANDED_BYTES);
    const char **items = arena_alloc(arena, parser.count, sizeof *items);
    const char *entry = out.failed ? NULL : arena_copy(arena, out.data, out.len);
    if (!items || !entry)
        return error_no_memory(err);
    for (size_t i = 0; i < parser.count; i++, entry += strlen(entry) + 1)
        items[i] = entry;
    *entries = (struct strings){items, parser.count};
    return 0;
}

static void blank_lines_with_nul(char *text, size_t len)
{
    for (char *line = text, *end; line < text + len; line = end + 1) {
        end = memchr(line, '\n', (size_t)(text + len - line));
        end = end ? end : text + len;
        if (memchr(line, '\0', (size_t)(end - line)))
            memset(line, ' ', (size_t)(end - line));
    }
}

static int load(struct arena *arena, const char *path, struct strings env, struct strings *entries,
                struct error *err)
{
    scoped_buf struct buf text = {0};
    struct stat info;

    /* A command can put anything at this path, and a FIFO must not stop the loop. */
    scoped_fd int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 && (errno == ENOENT || errno == ENOTDIR))
        return 0;
    if (fd < 0 || fstat(fd, &info) < 0)
        return error_errno(err, errno, "open");
    if (!S_ISREG(info.st_mode))
        return error_invalid(err, "not a regular file");
    if (fd_read_all(fd, ENV_FILE_MAX_BYTES, &text, err) < 0)
        return -1;
    if (!buf_string(&text))
        return error_no_memory(err);
    if (text.len > 1 && ((unsigned char)text.data[0] >= 0xFE || !text.data[0] || !text.data[1]))
        return error_invalid(err, "must be UTF-8 text, not UTF-16");
    blank_lines_with_nul(text.data, text.len);
    return parse(arena, text.data + utf8_bom_length(text.data, text.len), env, entries, err);
}

int env_file_load(struct arena *arena, struct strings daemon_env, struct strings *entries,
                  struct error *err)
{
    const char *path = env_get(daemon_env, "EXECD_ENVS");

    *entries = (struct strings){0};
    if (!path || !*path || strcmp(path, "/dev/null") == 0 ||
        load(arena, path, daemon_env, entries, err) == 0)
        return 0;
    /* Whatever is wrong, it is not the caller's request. */
    error_recode(err, ERROR_INTERNAL);
    return error_wrap(err, "EXECD_ENVS file %s", path);
}
