#include "json_reference.h"

#include "fuzz.h"

#define DIGITS "0123456789"

static bool take_one(struct bytes *text, const char *set)
{
    return text->len && *text->data && strchr(set, *text->data) && take_byte(text);
}

static bool take_some(struct bytes *text, const char *set)
{
    size_t before = text->len;

    while (take_one(text, set))
        ;
    return text->len < before;
}

static bool take_word(struct bytes *text, const char *word)
{
    size_t len = strlen(word);

    if (text->len < len || memcmp(text->data, word, len) != 0)
        return false;
    *text = (struct bytes){text->data + len, text->len - len};
    return true;
}

static void skip_space(struct bytes *text)
{
    (void)take_some(text, " \t\r\n");
}

static bool take_token(struct bytes *text, const char *token)
{
    skip_space(text);
    return take_word(text, token);
}

static bool take_escape(struct bytes *text)
{
    if (!take_one(text, "u"))
        return take_one(text, "\"\\/bfnrt");
    for (int i = 0; i < 4; i++) {
        if (!take_one(text, DIGITS "abcdefABCDEF"))
            return false;
    }
    return true;
}

static bool take_rest_of_string(struct bytes *text)
{
    for (uint8_t c; (c = take_byte(text)) != '"';) {
        if (c < 0x20 || (c == '\\' && !take_escape(text)))
            return false;
    }
    return true;
}

static bool take_number(struct bytes *text)
{
    (void)take_one(text, "-");
    if (!take_one(text, "0") && !take_some(text, DIGITS))
        return false;
    if (take_one(text, ".") && !take_some(text, DIGITS))
        return false;
    if (!take_one(text, "eE"))
        return true;
    (void)take_one(text, "+-");
    return take_some(text, DIGITS);
}

// NOLINTNEXTLINE(misc-no-recursion): inputs are small
static bool take_value(struct bytes *text)
{
    const char *close = take_token(text, "{") ? "}" : take_token(text, "[") ? "]" : NULL;

    if (!close && take_word(text, "\""))
        return take_rest_of_string(text);
    if (!close)
        return take_word(text, "true") || take_word(text, "false") || take_word(text, "null") ||
               take_number(text);
    if (take_token(text, close))
        return true;
    do {
        if (*close == '}' &&
            !(take_token(text, "\"") && take_rest_of_string(text) && take_token(text, ":")))
            return false;
        if (!take_value(text))
            return false;
    } while (take_token(text, ","));
    return take_token(text, close);
}

bool json_is_valid(struct bytes text)
{
    (void)take_word(&text, "\xEF\xBB\xBF");
    if (!is_utf8(text) || !take_value(&text))
        return false;
    skip_space(&text);
    return !text.len;
}
