#include "execd/base/codec.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "execd/base/util.h"

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

bool decimal_parse(const char *text, uint64_t *value)
{
    uint64_t sum = 0;

    if (!*text)
        return false;
    for (; *text; text++) {
        if (*text < '0' || *text > '9' || __builtin_mul_overflow(sum, 10, &sum) ||
            __builtin_add_overflow(sum, *text - '0', &sum))
            return false;
    }
    *value = sum;
    return true;
}

bool labelled_number(const char *text, const char *label, uint64_t *value)
{
    size_t len = strlen(label);

    for (const char *at = text; (at = strstr(at, label)); at++) {
        if ((at == text || at[-1] == '\n') && (at[len] == ' ' || at[len] == '\t')) {
            *value = strtoull(at + len, NULL, 10);
            return true;
        }
    }
    return false;
}

bool boolean_parse(const char *text, bool *value)
{
    static const char *const words[] = {"false", "true", "0", "1", "no", "yes", "off", "on"};

    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (strcasecmp(text, words[i]) == 0) {
            *value = i % 2;
            return true;
        }
    }
    return false;
}

int choice_parse(const char *const *names, const char *text)
{
    for (int i = 0; names[i]; i++) {
        if (strcmp(names[i], text) == 0)
            return i;
    }
    return -1;
}

const char *choice_list(const char *const *names, char *text, size_t size)
{
    size_t len = 0;

    for (size_t i = 0; names[i] && len < size; i++)
        len += (size_t)snprintf(text + len, size - len, "%s%s", i ? ", " : "", names[i]);
    return text;
}

int hex_digit(char c)
{
    if (c >= '0' && c <= '9')
        return c - '0';
    if (c >= 'a' && c <= 'f')
        return c - 'a' + 10;
    if (c >= 'A' && c <= 'F')
        return c - 'A' + 10;
    return -1;
}

void hex_encode(char *text, const unsigned char *data, size_t len)
{
    for (size_t i = 0; i < len; i++) {
        *text++ = "0123456789abcdef"[data[i] >> 4];
        *text++ = "0123456789abcdef"[data[i] & 15];
    }
    *text = '\0';
}

void base64_encode(struct buf *out, const char *data, size_t len)
{
    const unsigned char *in = (const unsigned char *)data;
    size_t size = (len + 2) / 3 * 4;
    char *to = buf_reserve(out, size);

    if (!to)
        return;
    for (size_t at = 0; at < len; at += 3) {
        size_t left = len - at;
        unsigned group = (unsigned)in[at] << 16 | (left > 1 ? (unsigned)in[at + 1] << 8 : 0) |
                         (left > 2 ? in[at + 2] : 0);
        *to++ = alphabet[group >> 18];
        *to++ = alphabet[group >> 12 & 63];
        *to++ = (char)(left > 1 ? alphabet[group >> 6 & 63] : '=');
        *to++ = (char)(left > 2 ? alphabet[group & 63] : '=');
    }
    out->len += size;
}

static int base64_digit(char c)
{
    if (c >= 'A' && c <= 'Z')
        return c - 'A';
    if (c >= 'a' && c <= 'z')
        return c - 'a' + 26;
    if (c >= '0' && c <= '9')
        return c - '0' + 52;
    if (c == '+' || c == '-')
        return 62;
    return c == '/' || c == '_' ? 63 : -1;
}

bool base64_decode(const char *text, char *out, size_t *len)
{
    size_t made = 0, digits = 0, padding = 0;
    unsigned group = 0;

    for (; *text; text++) {
        if (*text == '\n' || *text == '\r')
            continue;
        if (*text == '=') {
            padding++;
            continue;
        }
        int digit = base64_digit(*text);
        if (digit < 0 || padding)
            return false;
        group = group << 6 | (unsigned)digit;
        if (digits % 4)
            out[made++] = (char)(group >> (6 - 2 * (digits % 4)));
        digits++;
    }
    if (digits % 4 == 1 || (padding && padding != (4 - digits % 4) % 4))
        return false;
    *len = made;
    return true;
}
