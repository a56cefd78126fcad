#include "execd/http/url.h"

#include <assert.h>
#include <string.h>

#include "execd/base/codec.h"

bool url_match(const char *pattern, const char *path, struct url_captures *captures)
{
    struct url_captures found = {0};

    while (*pattern) {
        if (strcmp(pattern, "/{path}") == 0 && (*path == '/' || !*path)) {
            found.items[found.count++] = (struct bytes){path, strlen(path)};
            *captures = found;
            return true;
        }
        if (*pattern != '{') {
            if (*pattern++ != *path++)
                return false;
            continue;
        }
        size_t len = strcspn(path, "/");
        if (!len)
            return false;
        assert(found.count < URL_MAX_CAPTURES);
        found.items[found.count++] = (struct bytes){path, len};
        path += len;
        pattern += strcspn(pattern, "/");
    }
    if (*path)
        return false;
    *captures = found;
    return true;
}

int url_decode(struct arena *arena, struct bytes text, bool query, char **decoded,
               struct error *err)
{
    char *out = arena_alloc(arena, text.len + 1, 1);
    size_t len = 0;

    if (!out)
        return error_no_memory(err);
    for (size_t at = 0; at < text.len; at++) {
        char c = text.data[at];
        if (c == '%') {
            int high = text.len - at > 2 ? hex_digit(text.data[at + 1]) : -1;
            int low = high >= 0 ? hex_digit(text.data[at + 2]) : -1;
            if (low < 0 || (high == 0 && low == 0))
                return error_invalid(err, "bad percent-encoding in \"%.*s\"",
                                     (int)min_of(text.len, 100), text.data);
            c = (char)(high * 16 + low);
            at += 2;
        } else if (c == '+' && query) {
            c = ' ';
        }
        out[len++] = c;
    }
    *decoded = out;
    return 0;
}

bool url_next_parameter(const char **query, struct bytes *name, struct bytes *value)
{
    const char *at = *query + strspn(*query, "&");

    if (!*at)
        return false;
    *name = (struct bytes){at, strcspn(at, "=&")};
    at += name->len;
    at += *at == '=';
    *value = (struct bytes){at, strcspn(at, "&")};
    *query = at + value->len;
    return true;
}
