#include "shell_words.h"

#include <string.h>

void shell_quote_part(struct buf *out, struct bytes text)
{
    for (const char *quote; text.len && (quote = memchr(text.data, '\'', text.len));) {
        size_t len = (size_t)(quote - text.data);
        buf_add(out, text.data, len);
        buf_add_string(out, "'\\''");
        text = (struct bytes){quote + 1, text.len - len - 1};
    }
    buf_add(out, text.data, text.len);
}

void shell_quote(struct buf *out, struct bytes text)
{
    buf_add_char(out, '\'');
    shell_quote_part(out, text);
    buf_add_char(out, '\'');
}

/* Inside $'...', after the backslash. bash writes only these letters and octal. */
static char take_escape(const char **at)
{
    static const char letters[] = "abeEfnrtv", meanings[] = "\a\b\033\033\f\n\r\t\v";
    const char *letter = strchr(letters, **at);
    unsigned value = 0;

    if (**at < '0' || **at > '7') {
        ++*at;
        return *(letter ? &meanings[letter - letters] : *at - 1);
    }
    for (int digits = 0; digits < 3 && **at >= '0' && **at <= '7'; digits++)
        value = value * 8 + (unsigned)(*(*at)++ - '0');
    return (char)value;
}

ssize_t shell_scan(const char *text, struct buf *plain)
{
    enum {
        BARE,
        SINGLE,
        DOUBLE,
        DOLLAR
    } inside = BARE;
    const char *at = text;

    while (*at && (inside != BARE || *at != '\n')) {
        char c = *at++;
        if (inside == BARE && (c == '\'' || c == '"' || (c == '$' && *at == '\''))) {
            inside = c == '$' ? DOLLAR : c == '"' ? DOUBLE : SINGLE;
            at += c == '$';
            continue;
        }
        if (inside != BARE && c == (inside == DOUBLE ? '"' : '\'')) {
            inside = BARE;
            continue;
        }
        if (c == '\\' && *at && inside == DOLLAR)
            c = take_escape(&at);
        else if (c == '\\' && *at && inside != SINGLE)
            c = *at++;
        if (plain)
            buf_add_char(plain, c);
    }
    return inside == BARE ? at - text : -1;
}
