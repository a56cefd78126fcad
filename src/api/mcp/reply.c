/* JSON-RPC replies, and a tool's result inside one. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "execd/base/json_writer.h"
#include "internal.h"

#define NOTE_BYTES 400

void reply_open(struct buf *out, const struct rpc *rpc, const char *member)
{
    buf_add_string(out, "{\"jsonrpc\":\"2.0\",\"id\":");
    buf_add_string(out, *rpc->id ? rpc->id : "null");
    json_open(out, member, '{');
}

void reply_open_result(struct buf *out, const struct rpc *rpc)
{
    reply_open(out, rpc, "result");
    if (rpc->modern)
        json_string(out, "resultType", "complete");
}

void reply_send(struct call *call, int status, struct buf *out)
{
    buf_add_string(out, "}}");
    call_reply_json(call, status, out);
}

void text_open(struct buf *out, const struct rpc *rpc, bool failed)
{
    reply_open_result(out, rpc);
    json_bool(out, "isError", failed);
    buf_add_string(out, ",\"content\":[{\"type\":\"text\",\"text\":\"");
}

/* Whether the open string is empty or ends in a newline, going by its escapes. */
static bool at_line_start(const struct buf *out)
{
    if (out->failed)
        return true;
    const char *last = out->data + out->len - 1;
    size_t backslashes = 0;
    while (*(last - backslashes - 1) == '\\')
        backslashes++;
    return *last == (backslashes % 2 ? 'n' : '"');
}

void text_note(struct buf *out, const char *format, ...)
{
    char note[NOTE_BYTES];
    va_list args;

    va_start(args, format);
    (void)vsnprintf(note, sizeof note, format, args);
    va_end(args);
    buf_add_string(out, at_line_start(out) ? "[" : "\\n[");
    (void)json_escape(out, note, strlen(note));
    buf_add_char(out, ']');
}

void text_close(struct buf *out)
{
    buf_add_string(out, "\"}]}}");
}

void text_send(struct call *call, struct buf *out)
{
    text_close(out);
    call_reply_json(call, 200, out);
}
