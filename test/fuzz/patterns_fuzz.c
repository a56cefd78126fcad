/*
 * Globs, regular expressions and plain needles. Any pattern is compiled and run. The tame ones,
 * which mean the same to libc, must also match what fnmatch and regexec match.
 *
 * Input: a byte for the check, two for its options, the pattern, NUL, then the text.
 */
#include <fnmatch.h>
#include <regex.h>
#include <strings.h>

#include "../../src/fs/literal.h"
#include "../../src/fs/regex.h"
#include "execd/fs/glob.h"
#include "fuzz.h"

/* The references' time grows exponentially. */
#define MAX_TAME_PARTS 10
#define MAX_TAME_TEXT_BYTES 12

struct trial {
    struct arena arena;
    struct splitter splitter;
    bool ignore_case, literal;
    char *pattern;
    struct bytes text;
};

/* The text, mapped onto a few letters so that it often matches. */
static char *tame_text(struct trial *trial, const char *letters)
{
    size_t len = min_of(trial->text.len, MAX_TAME_TEXT_BYTES);
    char *text = arena_copy(&trial->arena, trial->text.data, len);

    require(text);
    for (size_t i = 0; i < len; i++)
        text[i] = letters[(uint8_t)text[i] % strlen(letters)];
    return text;
}

/* The pattern's lines are a list, in which the last one that fits decides. */
static void check_any_globs(struct trial *trial)
{
    const char *items[5], *path = take_string(&trial->arena, &trial->text, '\0');
    struct strings list = {items, 0};
    struct globs globs, last;
    struct error err;

    while (trial->pattern && list.count < COUNT_OF(items))
        items[list.count++] = strsep(&trial->pattern, "\n");
    if (globs_compile(&trial->arena, list, &globs, &err) < 0) {
        require(err.code == ERROR_INVALID_ARGUMENT);
        return;
    }
    require(globs.count >= list.count && globs.count <= MAX_GLOBS);
    list = (struct strings){items + list.count - 1, 1};
    require(globs_compile(&trial->arena, list, &last, &err) == 0);
    require(globs_match(&globs, path, trial->literal) || !globs_match(&last, path, trial->literal));
}

/* gitignore's rules for names, spelled out around fnmatch. */
// NOLINTNEXTLINE(misc-no-recursion): a level for each name
static bool reference_glob(const char *pattern, const char *path)
{
    size_t part_len = strcspn(pattern, "/"), name_len = strcspn(path, "/");
    const char *next_part = pattern[part_len] ? pattern + part_len + 1 : NULL;
    const char *next_name = path[name_len] ? path + name_len + 1 : NULL;

    if (part_len == 2 && strncmp(pattern, "**", 2) == 0)
        return !next_part || reference_glob(next_part, path) ||
               (next_name && reference_glob(pattern, next_name));
    scoped_mem char *part = strndup(pattern, part_len);
    scoped_mem char *name = strndup(path, name_len);
    require(part && name);
    if (fnmatch(part, name, 0) != 0)
        return false;
    return next_part && next_name ? reference_glob(next_part, next_name) : next_part == next_name;
}

static void check_tame_glob(struct trial *trial)
{
    static const char *const parts[] = {"a",     "b",    "*",    "?",           "/",    "/**/",
                                        "[a-b]", "[!a]", "[]a]", "[[:digit:]]", "[a-]", "\\*"};
    const char *path = tame_text(trial, "ab/1*-]a");
    scoped_buf struct buf pattern = {0};
    struct globs globs;
    struct error err;

    buf_add_char(&pattern, '/');
    for (size_t i = 0; trial->pattern[i] && i < MAX_TAME_PARTS; i++)
        buf_add_string(&pattern, parts[(uint8_t)trial->pattern[i] % COUNT_OF(parts)]);
    /* A last slash would mean a directory. */
    pattern.len -= pattern.data[pattern.len - 1] == '/';
    const char *text = buf_string(&pattern);
    if (!*text || text[pattern.len - 1] == '/')
        return;
    require(globs_compile(&trial->arena, (struct strings){&text, 1}, &globs, &err) == 0);
    require(globs_match(&globs, path, false) == reference_glob(text + 1, path));
}

/* Where the first match ends, or SIZE_MAX. It stops at each piece's end, as grep does. */
static size_t search(struct regex *regex, struct splitter splitter)
{
    struct bytes text = splitter.rest;
    size_t at = 0, stop = 0;
    bool found = false;

    regex_restart(regex);
    for (struct bytes piece; !found && splitter_next(&splitter, &piece);) {
        for (stop += piece.len; !found && at < stop;)
            found = regex_search(regex, text, &at, stop);
    }
    splitter_done(&splitter);
    require(at <= text.len);
    return found ? at : SIZE_MAX;
}

static void check_any_regex(struct trial *trial)
{
    struct regex regex = {0};
    struct error err;

    if (regex_compile(&regex, trial->pattern, trial->literal, trial->ignore_case, &err) == 0) {
        trial->splitter.rest = trial->text;
        require(search(&regex, (struct splitter){.rest = trial->text}) ==
                search(&regex, trial->splitter));
    } else {
        require(err.code == ERROR_INVALID_ARGUMENT);
    }
    regex_done(&regex);
}

/* Assertions stay outside groups and repeats, where glibc gets them wrong. */
static void tame_regex(const char *choices, struct buf *out)
{
    static const char *const atoms[] = {"a", "b", "A", ".", "[ab]", "[^a]", "[[:upper:]]", " "};
    static const char *const repeats[] = {"", "", "*", "+", "?", "{2}", "{0,2}", "{2,}"};
    static const char *const assertions[] = {"^", "$", "\\<", "\\>", "\\b"};
    int depth = 0;

    for (size_t i = 0; choices[i] && i < MAX_TAME_PARTS; i++) {
        unsigned kind = (uint8_t)choices[i] % 16, detail = (uint8_t)choices[i] / 16;
        if (kind < COUNT_OF(atoms) || (kind < 11 && depth)) {
            buf_add_string(out, kind < COUNT_OF(atoms) ? atoms[kind] : ")");
            buf_add_string(out, repeats[detail % COUNT_OF(repeats)]);
            depth -= kind >= COUNT_OF(atoms);
        } else if (kind < 13 && depth < 2) {
            buf_add_char(out, '(');
            depth++;
        } else if (kind < 15) {
            buf_add_char(out, '|');
        } else if (!depth) {
            buf_add_string(out, assertions[detail % COUNT_OF(assertions)]);
        }
    }
    while (depth--)
        buf_add_char(out, ')');
}

static void check_tame_regex(struct trial *trial)
{
    const char *line = tame_text(trial, "abAB ");
    scoped_buf struct buf pattern = {0};
    struct regex ours = {0};
    struct error err;
    regex_t theirs;

    tame_regex(trial->pattern, &pattern);
    if (!*line || !buf_string(&pattern) ||
        regcomp(&theirs, pattern.data,
                REG_EXTENDED | REG_NOSUB | (trial->ignore_case ? REG_ICASE : 0)) != 0)
        return;
    require(regex_compile(&ours, pattern.data, false, trial->ignore_case, &err) == 0);
    trial->splitter.rest = bytes_of_string(line);
    require((search(&ours, trial->splitter) != SIZE_MAX) ==
            (regexec(&theirs, line, 0, NULL, 0) == 0));
    regex_done(&ours);
    regfree(&theirs);
}

static void check_needle(struct trial *trial)
{
    struct bytes needle = bytes_of_string(trial->pattern), text = trial->text;
    const char *expected = NULL;
    size_t newlines = 0;

    for (size_t at = text.len; at--;) {
        newlines += text.data[at] == '\n';
        if (text.len - at >= needle.len && (trial->ignore_case ? strncasecmp : strncmp)(
                                               text.data + at, needle.data, needle.len) == 0)
            expected = text.data + at;
    }
    require(count_newlines(text.data, text.len) == newlines);
    require(!needle.len || literal_find(text, needle, trial->ignore_case) == expected);
}

void fuzz_one(struct bytes input)
{
    static void (*const checks[])(struct trial *) = {
        check_any_globs, check_tame_glob, check_any_regex, check_tame_regex, check_needle};
    size_t check = take_byte(&input) % COUNT_OF(checks);
    struct trial trial = {.splitter = splitter_take(&input)};

    trial.ignore_case = trial.splitter.state & 1;
    trial.literal = trial.splitter.state & 2;
    trial.pattern = take_string(&trial.arena, &input, '\0');
    trial.text = input;
    checks[check](&trial);
    arena_done(&trial.arena);
}
