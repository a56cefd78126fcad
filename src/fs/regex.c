/* Follows every way through the pattern at once, one character at a time, as Thompson did. */
#include "regex.h"

#include <limits.h>
#include <string.h>

#include "charset.h"
#include "execd/base/utf8.h"

/* About a millisecond. */
#define TURN_STEPS 200000
#define NO_CHARACTER UINT32_MAX
/* The CR of a CRLF, which only a pattern that spells it out can match. */
#define LINE_RETURN (UINT32_MAX - 1)

/* A place between two characters. */
struct position {
    struct bytes text;
    size_t at;
};

static const struct regex_step *steps_of(const struct regex *regex)
{
    return (const struct regex_step *)regex->steps.data;
}

static size_t step_count(const struct regex *regex)
{
    return regex->steps.len / sizeof(struct regex_step);
}

static bool is_word_at(struct bytes text, size_t at)
{
    uint32_t character;

    (void)utf8_decode(text.data + at, text.len - at, &character);
    return charset_has(CHARSET_WORD, character);
}

static bool word_before(const struct position *where)
{
    size_t at = where->at;
    uint32_t ignored;

    if (!at--)
        return false;
    while (at && where->at - at < 4 && utf8_is_continuation(where->text.data[at]))
        at--;
    return utf8_decode(where->text.data + at, where->at - at, &ignored) == where->at - at &&
           is_word_at(where->text, at);
}

static bool holds(enum regex_op op, const struct position *where)
{
    const char *next = where->text.data + where->at;
    size_t rest = where->text.len - where->at;

    if (op == REGEX_LINE_START)
        return !where->at || next[-1] == '\n';
    if (op == REGEX_LINE_END)
        return !rest || *next == '\n' || (rest > 1 && memcmp(next, "\r\n", 2) == 0);
    bool before = word_before(where), after = rest && is_word_at(where->text, where->at);
    if (op == REGEX_WORD_EDGE || op == REGEX_NO_WORD_EDGE)
        return (before != after) == (op == REGEX_WORD_EDGE);
    return before != after && after == (op == REGEX_WORD_START);
}

static bool in_ranges(const struct regex *regex, const struct regex_step *step, uint32_t character,
                      bool named)
{
    for (int i = 0; i < step->count; i++) {
        const struct regex_range *range =
            (struct regex_range *)regex->ranges.data + step->value + i;
        bool found = range->named < 0 ? character >= range->low && character <= range->high
                                      : named && charset_has((enum charset)range->named,
                                                             character) != range->negated;
        if (found)
            return true;
    }
    return false;
}

/* `character` is in lower case if case is ignored. */
static bool accepts(const struct regex *regex, const struct regex_step *step, uint32_t character)
{
    if (step->op == REGEX_CHARACTER)
        return (character == LINE_RETURN ? '\r' : character) == (uint32_t)step->value;
    if (character == LINE_RETURN)
        return step->op == REGEX_SET && in_ranges(regex, step, '\r', false);
    bool found = in_ranges(regex, step, character, true) ||
                 (regex->ignore_case && in_ranges(regex, step, charset_upper(character), true));
    return found == (step->op == REGEX_SET);
}

/*
 * Takes the ways that wait, and a new one, up to their next character and over it. Returns whether
 * one has reached the end. Without a position, every assertion holds.
 */
static bool advance(struct regex *regex, const struct position *where, uint32_t character,
                    size_t *work)
{
    /* Each step is seen once, and puts at most two on the stack. */
    int *waiting = regex->room, *stack = regex->room + step_count(regex), *top = stack;

    if (regex->round++ == UINT_MAX) {
        memset(regex->seen, 0, step_count(regex) * sizeof *regex->seen);
        regex->round = 1;
    }
    /* Nothing begins inside a line's end. */
    if (!where || !where->at || where->at == where->text.len ||
        memcmp(where->text.data + where->at - 1, "\r\n", 2) != 0)
        *top++ = 0;
    while (regex->waiting_count)
        *top++ = waiting[--regex->waiting_count];
    while (top > stack) {
        int index = *--top;
        const struct regex_step *step = steps_of(regex) + index;
        if (regex->seen[index] == regex->round)
            continue;
        regex->seen[index] = regex->round;
        *work += 1 + (size_t)step->count;
        if (step->op == REGEX_MATCH)
            return true;
        if (step->op == REGEX_FORK || step->op == REGEX_JUMP)
            *top++ = index + step->value;
        if (step->op > REGEX_NOT_SET && step->op != REGEX_JUMP &&
            (step->op == REGEX_FORK || !where || holds(step->op, where)))
            *top++ = index + 1;
        if (step->op <= REGEX_NOT_SET && character != NO_CHARACTER &&
            accepts(regex, step, character))
            waiting[regex->waiting_count++] = index + 1;
    }
    return false;
}

static uint32_t fold(const struct regex *regex, uint32_t character)
{
    return regex->ignore_case ? charset_lower(character) : character;
}

int regex_prepare(struct regex *regex, struct error *err)
{
    size_t work = 0;

    regex->room = calloc(4 * step_count(regex) + 1, sizeof *regex->room);
    regex->seen = calloc(step_count(regex), sizeof *regex->seen);
    if (!regex->room || !regex->seen)
        return error_no_memory(err);
    for (uint32_t byte = 0; byte < COUNT_OF(regex->may_start); byte++) {
        regex->may_start[byte] =
            byte > 0x7F || advance(regex, NULL, fold(regex, byte), &work) || regex->waiting_count;
        regex_restart(regex);
    }
    return 0;
}

bool regex_search(struct regex *regex, struct bytes text, size_t *at, size_t stop)
{
    struct position where = {text, *at};
    bool matched = false;

    for (size_t work = 0; work < TURN_STEPS && !matched;) {
        uint32_t character;
        while (!regex->waiting_count && where.at < stop &&
               !regex->may_start[(unsigned char)text.data[where.at]])
            where.at++;
        if (where.at >= stop) {
            matched = where.at == text.len && text.len && text.data[text.len - 1] != '\n' &&
                      advance(regex, &where, NO_CHARACTER, &work);
            break;
        }
        const char *next = text.data + where.at;
        size_t len = utf8_decode(next, text.len - where.at, &character);
        if (*next == '\n' || (*next == '\r' && holds(REGEX_LINE_END, &where)))
            character = *next == '\n' ? NO_CHARACTER : LINE_RETURN;
        else
            character = fold(regex, character);
        matched = advance(regex, &where, character, &work);
        where.at += matched ? 0 : len;
        /* A turn must not end here, or the end of the text would be left untried. */
        work = where.at == text.len ? 0 : work;
    }
    *at = where.at;
    return matched;
}

void regex_restart(struct regex *regex)
{
    regex->waiting_count = 0;
}

void regex_done(struct regex *regex)
{
    buf_done(&regex->steps);
    buf_done(&regex->ranges);
    free(regex->room);
    free(regex->seen);
    *regex = (struct regex){0};
}
