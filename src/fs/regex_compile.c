/* POSIX's extended syntax, with the escapes that Perl has made common. */
#include <ctype.h>
#include <string.h>

#include "charset.h"
#include "execd/base/codec.h"
#include "execd/base/utf8.h"
#include "regex.h"

#define MAX_NESTING 64
#define ANY_NUMBER (-1)

struct compiler {
    struct regex *regex;
    const char *at;
    const char *problem; /* the first */
    int nesting;
};

static void refuse(struct compiler *compiler, const char *problem)
{
    if (!compiler->problem)
        compiler->problem = problem;
    compiler->at = "";
}

static int length(const struct compiler *compiler)
{
    return (int)(compiler->regex->steps.len / sizeof(struct regex_step));
}

static struct regex_step *step_at(const struct compiler *compiler, int index)
{
    return (struct regex_step *)compiler->regex->steps.data + index;
}

/* Room for all steps was made at the start. Returns whether there is some for `count` more. */
static bool grow(struct compiler *compiler, int count)
{
    if (length(compiler) + count > REGEX_MAX_STEPS)
        refuse(compiler, "it is too large, with its repeats multiplied out");
    else if (!compiler->problem)
        compiler->regex->steps.len += (size_t)count * sizeof(struct regex_step);
    return !compiler->problem;
}

static void insert(struct compiler *compiler, int index, struct regex_step step)
{
    size_t moved = (size_t)(length(compiler) - index) * sizeof step;

    if (!grow(compiler, 1))
        return;
    memmove(step_at(compiler, index + 1), step_at(compiler, index), moved);
    *step_at(compiler, index) = step;
}

static void emit(struct compiler *compiler, enum regex_op op, int value, int count)
{
    insert(compiler, length(compiler), (struct regex_step){op, value, count});
}

static bool take(struct compiler *compiler, const char *text)
{
    bool there = strncmp(compiler->at, text, strlen(text)) == 0;

    compiler->at += there ? strlen(text) : 0;
    return there;
}

static uint32_t take_character(struct compiler *compiler)
{
    uint32_t character = 0;

    if (*compiler->at)
        compiler->at += utf8_decode(compiler->at, strnlen(compiler->at, 4), &character);
    return character;
}

static void emit_character(struct compiler *compiler, uint32_t character)
{
    emit(compiler, REGEX_CHARACTER,
         (int)(compiler->regex->ignore_case ? charset_lower(character) : character), 0);
}

/* One character, perhaps escaped, or an escape for a class. */
static struct regex_range take_item(struct compiler *compiler)
{
    static const char classes[] = "dsw", controls[] = "t\tr\rf\fv\va\ae\033";
    static const int named[] = {CHARSET_DIGIT, CHARSET_SPACE, CHARSET_WORD};
    bool escaped = take(compiler, "\\");
    uint32_t character = take_character(compiler);
    const char *at = compiler->at, *found;

    if (!character)
        refuse(compiler, escaped ? "it ends in a backslash" : "a [ is not closed");
    if (!escaped || character > 0x7F || !isalnum((int)character))
        return (struct regex_range){character, character, .named = -1};
    if ((found = strchr(classes, tolower((int)character))))
        return (struct regex_range){.named = named[found - classes],
                                    .negated = isupper((int)character)};
    if ((found = strchr(controls, (int)character))) {
        character = (uint32_t)found[1];
    } else if (character == 'x' && hex_digit(at[0]) >= 0 && hex_digit(at[1]) >= 0) {
        character = (uint32_t)(hex_digit(at[0]) * 16 + hex_digit(at[1]));
        compiler->at += 2;
    } else {
        refuse(compiler, isdigit((int)character) ? "backreferences are not supported"
                         : character == 'n'      ? "a match cannot span lines"
                                                 : "it has an unknown escape");
    }
    return (struct regex_range){character, character, .named = -1};
}

static int range_count(const struct compiler *compiler)
{
    return (int)(compiler->regex->ranges.len / sizeof(struct regex_range));
}

static void parse_set(struct compiler *compiler)
{
    enum regex_op op = take(compiler, "^") ? REGEX_NOT_SET : REGEX_SET;
    int first = range_count(compiler);

    do {
        enum charset named = CHARSET_WORD;
        int len = charset_parse(compiler->at, &named);
        struct regex_range range = len ? (struct regex_range){.named = named} : take_item(compiler);
        compiler->at += max_of(len, 0);
        if (len < 0)
            refuse(compiler, "it names an unknown [:class:]");
        if (range.named < 0 && *compiler->at == '-' && compiler->at[1] != ']') {
            compiler->at++;
            struct regex_range end = take_item(compiler);
            range.high = end.high;
            if (end.named >= 0 || range.high < range.low)
                refuse(compiler, "it has a range that runs backwards, or to a class");
        }
        buf_add(&compiler->regex->ranges, &range, sizeof range);
    } while (!compiler->problem && !take(compiler, "]"));
    emit(compiler, op, first, range_count(compiler) - first);
}

// NOLINTBEGIN(misc-no-recursion): bounded by MAX_NESTING
static void parse_choices(struct compiler *compiler);

static void parse_group(struct compiler *compiler)
{
    if (!take(compiler, "?:") && *compiler->at == '?')
        refuse(compiler, "of the (? forms, only (?: and a leading (?i) are supported");
    if (++compiler->nesting > MAX_NESTING)
        refuse(compiler, "its groups are nested too deeply");
    parse_choices(compiler);
    compiler->nesting--;
    if (!take(compiler, ")"))
        refuse(compiler, "a ( is not closed");
}

static void parse_atom(struct compiler *compiler)
{
    static const struct {
        const char *text;
        enum regex_op op;
    } simple[] = {{".", REGEX_NOT_SET},       {"^", REGEX_LINE_START}, {"$", REGEX_LINE_END},
                  {"\\<", REGEX_WORD_START},  {"\\>", REGEX_WORD_END}, {"\\b", REGEX_WORD_EDGE},
                  {"\\B", REGEX_NO_WORD_EDGE}};

    for (size_t i = 0; i < COUNT_OF(simple); i++) {
        if (take(compiler, simple[i].text)) {
            emit(compiler, simple[i].op, 0, 0);
            return;
        }
    }
    if (strchr("*+?", *compiler->at)) {
        refuse(compiler, "a *, + or ? has nothing to repeat");
    } else if (take(compiler, "(")) {
        parse_group(compiler);
    } else if (take(compiler, "[")) {
        parse_set(compiler);
    } else {
        struct regex_range item = take_item(compiler);
        if (item.named < 0) {
            emit_character(compiler, item.low);
            return;
        }
        emit(compiler, REGEX_SET, range_count(compiler), 1);
        buf_add(&compiler->regex->ranges, &item, sizeof item);
    }
}

static int take_number(const char **at, int fallback)
{
    int number = isdigit((unsigned char)**at) ? 0 : fallback;

    for (; isdigit((unsigned char)**at); ++*at)
        number = min_of(number * 10 + **at - '0', REGEX_MAX_STEPS + 1);
    return number;
}

/* A { that begins no count is a plain character, as in source code. */
static bool take_counts(struct compiler *compiler, int *least, int *most)
{
    const char *at = compiler->at;

    if (*at && strchr("*+?", *at)) {
        *least = *at == '+';
        *most = *at == '?' ? 1 : ANY_NUMBER;
    } else if (*at++ == '{' && *at != '}') {
        *most = *least = take_number(&at, 0);
        if (*at == ',') {
            at++;
            *most = take_number(&at, ANY_NUMBER);
        }
        if (*at != '}')
            return false;
    } else {
        return false;
    }
    compiler->at = at + 1;
    /* Lazy or greedy, the same lines match. */
    (void)take(compiler, "?");
    if (*most != ANY_NUMBER && *most < *least)
        refuse(compiler, "it has a count that runs backwards");
    return true;
}

static void repeat(struct compiler *compiler, int start, int least, int most)
{
    int size = length(compiler) - start, copies = max_of(most == ANY_NUMBER ? 1 : most, least);

    if (!copies)
        compiler->regex->steps.len -= (size_t)size * sizeof(struct regex_step);
    for (int copy = 1; copy < copies && size && grow(compiler, size); copy++)
        memcpy(step_at(compiler, length(compiler) - size), step_at(compiler, start),
               (size_t)size * sizeof(struct regex_step));
    if (!size || compiler->problem)
        return;
    if (most == ANY_NUMBER)
        emit(compiler, REGEX_FORK, -size, 0);
    /* From the last on, so that the others stay where they are. Each may skip all that is left. */
    for (int copy = copies; copy-- > least;) {
        int index = start + copy * size;
        insert(compiler, index, (struct regex_step){REGEX_FORK, length(compiler) - index + 1, 0});
    }
}

static void parse_choices(struct compiler *compiler)
{
    int start = length(compiler), jump = -1;

    for (;;) {
        while (*compiler->at && !strchr("|)", *compiler->at)) {
            int atom = length(compiler), least, most;
            parse_atom(compiler);
            while (take_counts(compiler, &least, &most))
                repeat(compiler, atom, least, most);
        }
        if (jump >= 0 && !compiler->problem)
            step_at(compiler, jump)->value = length(compiler) - jump;
        if (!take(compiler, "|"))
            return;
        insert(compiler, start, (struct regex_step){REGEX_FORK, length(compiler) - start + 2, 0});
        jump = length(compiler);
        emit(compiler, REGEX_JUMP, 0, 0);
    }
}
// NOLINTEND(misc-no-recursion)

int regex_compile(struct regex *regex, const char *pattern, bool literal, bool ignore_case,
                  struct error *err)
{
    struct compiler compiler = {regex, .at = pattern};

    *regex = (struct regex){.ignore_case = (!literal && take(&compiler, "(?i)")) || ignore_case};
    if (!buf_reserve(&regex->steps, REGEX_MAX_STEPS * sizeof(struct regex_step)))
        return error_no_memory(err);
    while (literal && *compiler.at)
        emit_character(&compiler, take_character(&compiler));
    parse_choices(&compiler);
    if (*compiler.at)
        refuse(&compiler, "a ) closes nothing");
    emit(&compiler, REGEX_MATCH, 0, 0);
    if (compiler.problem)
        return error_invalid(err, "pattern: %s", compiler.problem);
    return regex->ranges.failed ? error_no_memory(err) : regex_prepare(regex, err);
}
