/* What the protocol and the tools share. */
#pragma once

#include "execd/api/follower.h"

/* As JSON, with its quotes. */
#define RPC_ID_MAX_BYTES 256

/* What a reply needs of its request. A call that has become a tool's has it as `context`. */
struct rpc {
    char id[RPC_ID_MAX_BYTES + 1]; /* as JSON */
    bool modern;                   /* the revision without a handshake */
};

struct tool {
    const char *name, *description;
    /* As a route's. A failure, now or later, becomes a tool error. */
    int (*handle)(struct call *call, const void *args, struct error *err);
    size_t args_size;
    const struct field *fields;
    const char *hints; /* a line for each field, in their order */
    bool read_only;
};

extern const struct tool tool_exec, tool_read_output, tool_write_stdin, tool_kill;
extern const struct tool tool_read_file, tool_write_file, tool_edit_file;
extern const struct tool tool_list_dir, tool_grep, tool_list_ports;

/* tools.c */
const struct tool *tool_find(const char *name);
/* The member `tools`, with a schema made from each one's fields. */
void tools_write(struct buf *out);
/* `arguments` may be NULL. */
int tool_call(const struct tool *tool, struct call *call, cJSON *arguments, struct error *err);

/* The first member of the state of a tool that waits on the loop. */
struct tool_follower {
    struct follower follower;
    struct rpc rpc;
};

/* follower_new, with a context that outlasts the request's JSON. */
void *tool_follower_new(struct call *call, const struct follower_kind *kind, struct error *err);

/* reply.c */
/* Opens the message, and in it the object `member`: "result" or "error". */
void reply_open(struct buf *out, const struct rpc *rpc, const char *member);
void reply_open_result(struct buf *out, const struct rpc *rpc);
void reply_send(struct call *call, int status, struct buf *out);
/* Opens a tool's result, up to the inside of its text. */
void text_open(struct buf *out, const struct rpc *rpc, bool failed);
/* Adds a line of our own in brackets, which sets it apart from a command's or a file's. */
__attribute__((format(printf, 2, 3))) void text_note(struct buf *out, const char *format, ...);
void text_close(struct buf *out);
/* Closes the text and sends it. */
void text_send(struct call *call, struct buf *out);
