#include "events.h"

#include "execd/base/clock.h"
#include "execd/base/json_writer.h"

void event_open(struct buf *out, const char *type)
{
    json_open(out, NULL, '{');
    json_string(out, "type", type);
    json_uint(out, "timestamp", (uint64_t)clock_unix_ms());
}

void event_close(struct buf *out)
{
    buf_add_string(out, "}\n\n");
}

void event_open_text(struct buf *out, const char *type)
{
    event_open(out, type);
    json_open(out, "text", '"');
}

void event_close_text(struct buf *out, const char *text, size_t len)
{
    (void)json_escape(out, text, len);
    buf_add(out, "\"}\n\n", 4);
}

void event_text(struct buf *out, const char *type, const char *text, size_t len)
{
    event_open_text(out, type);
    event_close_text(out, text, len);
}

void event_error(struct buf *out, const char *name, const char *value, const char *traceback,
                 const int *exit_code)
{
    event_open(out, "error");
    json_open(out, "error", '{');
    json_string(out, "ename", name);
    json_string(out, "evalue", value);
    json_open(out, "traceback", '[');
    json_string(out, NULL, traceback);
    json_close(out, ']');
    if (exit_code)
        json_int(out, "exit_code", *exit_code);
    json_close(out, '}');
    event_close(out);
}
