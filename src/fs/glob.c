#include "execd/fs/glob.h"

#include <string.h>

#include "charset.h"
#include "execd/base/utf8.h"

struct glob {
    const char *text;
    bool negated, only_dirs, anchored;
};

static uint32_t take_character(const char **at)
{
    uint32_t character = (unsigned char)**at;

    *at += character && character < 0x80 ? 1 : utf8_decode(*at, strnlen(*at, 4), &character);
    return character;
}

static uint32_t take_literal(const char **at)
{
    *at += **at == '\\' && (*at)[1];
    return take_character(at);
}

/* `at` is past the '['. Returns what follows the ']', or NULL if the set is malformed. */
static const char *match_set(const char *at, uint32_t character, bool *matched)
{
    bool negated = *at == '!' || *at == '^', found = false;

    at += negated;
    for (const char *first = at; *at != ']' || at == first;) {
        enum charset named;
        int len = charset_parse(at, &named);
        if (!*at || *at == '/' || len < 0)
            return NULL;
        if (len) {
            found |= charset_has(named, character);
            at += len;
            continue;
        }
        uint32_t low = take_literal(&at), high = low;
        if (*at == '-' && at[1] && at[1] != ']') {
            at++;
            high = take_literal(&at);
        }
        found |= character >= low && character <= high;
    }
    *matched = found != negated;
    return at + 1;
}

static bool ends_name(char c)
{
    return !c || c == '/';
}

/* One name against one part of a pattern. Only the last * ever needs to take more. */
static bool match_name(const char *pattern, const char *name)
{
    const char *after_star = NULL, *retry = NULL;

    while (!ends_name(*name)) {
        bool matched = false;
        if (*pattern == '*') {
            after_star = ++pattern;
            retry = name;
            continue;
        }
        uint32_t character = take_character(&name);
        if (*pattern == '[') {
            pattern = match_set(pattern + 1, character, &matched);
        } else if (*pattern == '?') {
            pattern++;
            matched = true;
        } else if (!ends_name(*pattern)) {
            matched = take_literal(&pattern) == character;
        }
        if (matched)
            continue;
        if (!after_star)
            return false;
        (void)take_character(&retry);
        pattern = after_star;
        name = retry;
    }
    return ends_name(pattern[strspn(pattern, "*")]);
}

/* NULL after the last. */
static const char *next_part(const char *text)
{
    const char *slash = strchr(text, '/');

    return slash ? slash + 1 : NULL;
}

/* The same one level up: a ** takes whole names. At the end, it needs at least one. */
static bool match_path(const char *pattern, const char *path)
{
    const char *after_stars = NULL, *retry = NULL;

    while (path) {
        if (pattern && strncmp(pattern, "**", 2) == 0 && ends_name(pattern[2])) {
            if (!(after_stars = pattern = next_part(pattern)))
                return true;
            retry = path;
        } else if (pattern && match_name(pattern, path)) {
            pattern = next_part(pattern);
            path = next_part(path);
        } else if (after_stars) {
            pattern = after_stars;
            path = retry = next_part(retry);
        } else {
            return false;
        }
    }
    return !pattern;
}

bool globs_match(const struct globs *globs, const char *path, bool is_dir)
{
    const char *slash = globs->count ? strrchr(path, '/') : NULL;

    for (size_t i = globs->count; i-- > 0;) {
        const struct glob *glob = &globs->items[i];
        if ((is_dir || !glob->only_dirs) &&
            match_path(glob->text, glob->anchored || !slash ? path : slash + 1))
            return !glob->negated;
    }
    return false;
}

/* Past one character, escape or set. NULL if it is malformed. */
static const char *skip_token(const char *at)
{
    bool ignored;

    if (*at == '[')
        return match_set(at + 1, 0, &ignored);
    if (*at == '\\')
        return ends_name(at[1]) ? NULL : at + 2;
    return at + 1;
}

/* The first of `wanted` outside inner braces, or the end of the text. It has been checked. */
static const char *find_outer(const char *at, const char *wanted)
{
    for (int depth = 0; *at && (depth || !strchr(wanted, *at)); at = skip_token(at))
        depth += (*at == '{') - (*at == '}' && depth);
    return at;
}

static int add_glob(struct globs *globs, char *text, bool negated, struct error *err)
{
    size_t len = strlen(text);
    struct glob glob = {.negated = negated, .only_dirs = len && text[len - 1] == '/'};

    if (globs->count == MAX_GLOBS)
        return error_invalid(err, "there are more than %d patterns, with {a,b} multiplied out",
                             MAX_GLOBS);
    text[len - glob.only_dirs] = '\0';
    glob.anchored = strchr(text, '/') != NULL;
    /* git takes no "./", but people write it. */
    glob.text = text + (*text == '/' ? 1 : strncmp(text, "./", 2) == 0 ? 2 : 0);
    globs->items[globs->count++] = glob;
    return 0;
}

// NOLINTNEXTLINE(misc-no-recursion): each level takes two of the pattern's limited bytes
static int expand(struct arena *arena, const char *text, bool negated, struct globs *globs,
                  struct error *err)
{
    const char *open = find_outer(text, "{");
    size_t len = strlen(text), head = (size_t)(open - text);

    if (!*open) {
        char *copy = arena_copy(arena, text, len);
        return copy ? add_glob(globs, copy, negated, err) : error_no_memory(err);
    }
    const char *close = find_outer(open + 1, "}");
    if (!*close)
        return error_invalid(err, "a { is not closed");
    scoped_mem char *variant = malloc(len + 1);
    if (!variant)
        return error_no_memory(err);
    for (const char *from = open + 1, *to; from <= close; from = to + 1) {
        to = find_outer(from, ",}");
        (void)stpcpy(mempcpy(mempcpy(variant, text, head), from, (size_t)(to - from)), close + 1);
        if (expand(arena, variant, negated, globs, err) < 0)
            return -1;
    }
    return 0;
}

static int compile(struct arena *arena, const char *text, struct globs *globs, struct error *err)
{
    bool negated = *text == '!';
    const char *at = text += negated;

    if (!*text || strlen(text) > MAX_GLOB_BYTES)
        return error_invalid(err, "it must have 1 to %d bytes", MAX_GLOB_BYTES);
    while (at && *at)
        at = skip_token(at);
    if (!at)
        return error_invalid(err, "a [ is not closed or names no class, or a \\ escapes nothing");
    return expand(arena, text, negated, globs, err);
}

int globs_compile(struct arena *arena, struct strings patterns, struct globs *globs,
                  struct error *err)
{
    *globs = (struct globs){0};
    if (patterns.count && !(globs->items = arena_alloc(arena, MAX_GLOBS, sizeof(struct glob))))
        return error_no_memory(err);
    for (size_t i = 0; i < patterns.count; i++) {
        if (compile(arena, patterns.items[i], globs, err) < 0)
            return error_wrap(err, "pattern \"%.100s\"", patterns.items[i]);
    }
    return 0;
}
