/* What the native routes share. */
#pragma once

#include "execd/api/follower.h"

#define DEFAULT_OUTPUT_BYTES MIB
#define MAX_OUTPUT_BYTES (64 * MIB)

enum format {
    FORMAT_NDJSON,
    FORMAT_SSE,
    FORMAT_RAW,
};

enum encoding {
    ENCODING_TEXT,
    ENCODING_BASE64,
};

extern const char *const format_names[], *const encoding_names[];

/* How a caller wants output: the query parameters of the routes that give it. */
struct output_query {
    uint64_t offset;
    uint64_t format; /* or FIELD_ABSENT */
    uint64_t encoding;
    uint64_t stream; /* or FIELD_ABSENT */
    bool follow;
    uint64_t wait_ms;          /* FIELD_ABSENT: until the exit */
    uint64_t max_output_bytes; /* or FIELD_ABSENT */
};

/* Entries for a struct that has a `struct output_query output`. */
#define OFFSET_FIELD(record) FIELD("offset", UINT, record, output.offset)
#define ENCODING_FIELD(record)                                                                     \
    FIELD("encoding", CHOICE, record, output.encoding, .choices = encoding_names)
#define STREAM_FIELDS(record)                                                                      \
    FIELD("format", CHOICE, record, output.format, .choices = format_names,                        \
          .fallback = FIELD_ABSENT),                                                               \
        FIELD("stream", CHOICE, record, output.stream, .choices = stream_names,                    \
              .fallback = FIELD_ABSENT)
#define RESULT_FIELDS(record, default_wait_ms)                                                     \
    FIELD("wait_ms", UINT, record, output.wait_ms, .fallback = (default_wait_ms)),                 \
        FIELD("max_output_bytes", UINT, record, output.max_output_bytes, .max = MAX_OUTPUT_BYTES,  \
              .fallback = FIELD_ABSENT)

#define TERMINAL_SIDE(name, record, member, ...)                                                   \
    FIELD(name, UINT, record, member, .min = 1, .max = UINT16_MAX, __VA_ARGS__)

/* WebSocket subprotocols. */
#define NATIVE_PROTOCOL "execd"
#define NATIVE_TOKEN_PROTOCOL "bearer."

/* events.c */
#define PING_MS 10000
#define NO_EVENT_ID UINT64_MAX
extern const char *const event_formats[], *const format_types[];
void event_open_as(struct buf *out, enum format format, const char *type, uint64_t id);
void event_close_as(struct buf *out, enum format format);

/* record.c */
enum shown_state {
    STATE_QUEUED,
    STATE_RUNNING,
    STATE_PAUSED,
    STATE_EXITED,
};
extern const char *const state_names[];
enum shown_state record_state(const struct process_record *record);
/* The record's members, into an object that is open. */
void record_write(struct buf *out, const struct process *process);
void record_reply(struct follower *follower, int status);
/* The process that the route's {id} names. */
int record_find(const struct call *call, struct process **process, struct error *err);
/* follower_new, watching that process. */
void *record_follow(struct call *call, const struct follower_kind *kind, struct error *err);

/* reading.c: what results and event streams have in common. */
/* Starts `spec` for the follower or, without one, finds the route's process. */
int reading_begin(struct follower *follower, const struct call *call,
                  const struct process_spec *spec, uint64_t offset, struct error *err);

/* control.c: the number, or -1. */
int signal_named(const char *name, struct error *err);

/* result.c and stream.c: these answer the call, for `spec` as in reading_begin. */
int result_serve(struct call *call, const struct process_spec *spec,
                 const struct output_query *query, struct error *err);
int stream_serve(struct call *call, const struct process_spec *spec,
                 const struct output_query *query, struct error *err);
bool stream_accepts_sse(const struct call *call);

extern const struct route route_crib, route_openapi, route_ping, route_capabilities;
extern const struct route route_exec, route_start;
extern const struct route route_list, route_get, route_delete, route_signal, route_pause,
    route_resume;
extern const struct route route_result, route_output, route_stdin, route_attach, route_resize;
extern const struct route route_create_session, route_list_sessions, route_get_session,
    route_delete_session;
extern const struct route route_list_ports, route_wait_port, route_tunnel, route_proxy,
    route_proxy_localhost, route_proxy_no_port;
extern const struct route route_status, route_config, route_reset, route_events,
    route_create_snapshot, route_list_snapshots, route_get_snapshot, route_delete_snapshot,
    route_restore_snapshot;
