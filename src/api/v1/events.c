/* The frame around an event, in NDJSON and in SSE. */
#include "execd/base/json_writer.h"
#include "internal.h"

const char *const event_formats[] = {"ndjson", "sse", NULL};
const char *const format_types[] = {"application/x-ndjson", "text/event-stream",
                                    "application/octet-stream"};

void event_open_as(struct buf *out, enum format format, const char *type, uint64_t id)
{
    if (format == FORMAT_SSE) {
        if (id != NO_EVENT_ID) {
            buf_add_string(out, "id: ");
            buf_add_uint(out, id);
            buf_add_char(out, '\n');
        }
        buf_add_string(out, "data: ");
    }
    json_open(out, NULL, '{');
    json_string(out, "type", type);
}

void event_close_as(struct buf *out, enum format format)
{
    buf_add_string(out, format == FORMAT_SSE ? "}\n\n" : "}\n");
}
