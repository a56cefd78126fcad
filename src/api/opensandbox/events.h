/* The dialect's events: one line of bare JSON and an empty line. */
#pragma once

#include "execd/base/buf.h"

#define EVENT_PING_MS 3000

/* Opens the object with its type and timestamp. */
void event_open(struct buf *out, const char *type);
void event_close(struct buf *out);
/* A whole event whose only other member is `text`. */
/* Up to where the text begins; and the rest of the text, with all after it. */
void event_open_text(struct buf *out, const char *type);
void event_close_text(struct buf *out, const char *text, size_t len);
void event_text(struct buf *out, const char *type, const char *text, size_t len);
/* `exit_code` is NULL unless the process ran. */
void event_error(struct buf *out, const char *name, const char *value, const char *traceback,
                 const int *exit_code);
