#include "execd/http/headers.h"

#include <string.h>
#include <strings.h>

static bool is_space(char c)
{
    return c == ' ' || c == '\t';
}

bool headers_next(struct headers *headers, const char **name, const char **value)
{
    if (headers->at == headers->end)
        return false;
    *name = headers->at;
    *value = *name + strlen(*name) + 1;
    if (*value == headers->end)
        return false;
    headers->at = *value + strlen(*value) + 1;
    return true;
}

static const char *take_value(struct headers *headers, const char *wanted)
{
    for (const char *name, *value; headers_next(headers, &name, &value);) {
        if (strcasecmp(name, wanted) == 0)
            return value;
    }
    return NULL;
}

const char *headers_find(struct headers headers, const char *name)
{
    return take_value(&headers, name);
}

bool header_items_next(struct header_items *items, struct bytes *item)
{
    while (!items->rest || !*(items->rest += strspn(items->rest, ", \t"))) {
        if (!(items->rest = take_value(&items->headers, items->name)))
            return false;
    }
    *item = (struct bytes){items->rest, strcspn(items->rest, ",")};
    items->rest += item->len;
    while (is_space(item->data[item->len - 1]))
        item->len--;
    return true;
}

bool headers_list(struct headers headers, const char *name, const char *item)
{
    struct header_items items = {headers, .name = name};

    for (struct bytes found; header_items_next(&items, &found);) {
        if (found.len == strlen(item) && strncasecmp(found.data, item, found.len) == 0)
            return true;
    }
    return false;
}

void headers_end_text(struct buf *head)
{
    while (head->len && is_space(head->data[head->len - 1]))
        head->len--;
    buf_add_char(head, '\0');
}

void header_write_text(struct buf *out, const char *text)
{
    size_t len = strlen(text);
    char *to = buf_reserve(out, len);

    for (size_t i = 0; to && i < len; i++) {
        unsigned char c = (unsigned char)text[i];
        to[i] = (char)((c < 0x20 && c != '\t') || c == 0x7F ? ' ' : c);
    }
    out->len += to ? len : 0;
    buf_add_string(out, "\r\n");
}

void header_write(struct buf *out, const char *name, const char *value)
{
    buf_add_string(out, name);
    buf_add_string(out, ": ");
    header_write_text(out, value);
}
