/* The headers of a request or a reply, as they are kept: each name and value, ended by NUL. */
#pragma once

#include "execd/base/buf.h"
#include "execd/base/util.h"

struct headers {
    const char *at, *end;
};

/* Takes the first header off the front; false at the end. */
bool headers_next(struct headers *headers, const char **name, const char **value);
/* The first value of that name, or NULL. */
const char *headers_find(struct headers headers, const char *name);

/* The comma-separated items of every header of one name. */
struct header_items {
    struct headers headers;
    const char *name;
    const char *rest; /* starts as NULL */
};

bool header_items_next(struct header_items *items, struct bytes *item);
/* Whether `item` is among them, in any case. */
bool headers_list(struct headers headers, const char *name, const char *item);

/* For a parser: ends the name or value that it has been adding, less trailing white space. */
void headers_end_text(struct buf *head);
/* Adds a line for the wire. Control characters in the value become spaces. */
void header_write(struct buf *out, const char *name, const char *value);
/* The same for the rest of a line. */
void header_write_text(struct buf *out, const char *text);
