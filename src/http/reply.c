/*
 * The outgoing half of an exchange. A write goes straight to the socket, and only what the kernel
 * does not take is copied. Writers wait for that remainder to leave, so a stalled reader costs one
 * write's worth of memory.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>
#include <time.h>

#include "conn.h"
#include "execd/base/log.h"

#define PROTOCOL "HTTP/1.1"
#define KEEP_BYTES (2 * KIB)
#define SHORT_QUEUE_BYTES (32 * KIB)
/* An unread body up to this size is cheaper to skip than a new connection is to open. */
#define MAX_SKIPPED_BODY_BYTES (256 * KIB)
/* Clients limit the digits of a chunk size, so probes must not add too many. */
#define MAX_PROBES (sizeof PROTOCOL - 1)

/* About five seconds. */
#define QUIET_PROBES 5

static const char *reason_phrase(int status)
{
    switch (status) {
    case 101:
        return "Switching Protocols";
    case 200:
        return "OK";
    case 201:
        return "Created";
    case 204:
        return "No Content";
    case 206:
        return "Partial Content";
    case 304:
        return "Not Modified";
    case 400:
        return "Bad Request";
    case 401:
        return "Unauthorized";
    case 403:
        return "Forbidden";
    case 404:
        return "Not Found";
    case 405:
        return "Method Not Allowed";
    case 408:
        return "Request Timeout";
    case 409:
        return "Conflict";
    case 412:
        return "Precondition Failed";
    case 413:
        return "Content Too Large";
    case 416:
        return "Range Not Satisfiable";
    case 422:
        return "Unprocessable Content";
    case 429:
        return "Too Many Requests";
    case 500:
        return "Internal Server Error";
    case 501:
        return "Not Implemented";
    case 502:
        return "Bad Gateway";
    case 503:
        return "Service Unavailable";
    case 507:
        return "Insufficient Storage";
    default:
        return "";
    }
}

static void charge(struct conn *conn, size_t held)
{
    size_t bytes = held > FREE_REPLY_BYTES ? held - FREE_REPLY_BYTES : 0;

    conn->server->reply_bytes = conn->server->reply_bytes - conn->charged_bytes + bytes;
    conn->charged_bytes = bytes;
}

/*
 * Over the budget, the connection that holds the most and is not this one goes first: it is the
 * likeliest to have stalled. One reply alone may be any size.
 */
static void enforce_budget(struct conn *conn)
{
    struct http_server *server = conn->server;

    while (conn->charged_bytes && server->reply_bytes > server->limits.max_buffered_bytes) {
        struct conn *victim = NULL;
        list_each (node, &server->busy) {
            struct conn *other = container_of(node, struct conn, node);
            if (other != conn && other->charged_bytes > (victim ? victim->charged_bytes : 0))
                victim = other;
        }
        if (!victim)
            return;
        log_event("http.reader_dropped", "unread_bytes=%zu", victim->out.len - victim->sent);
        buf_done(&victim->out);
        victim->sent = 0;
        victim->request.aborted = true;
        charge(victim, 0);
        conn_kill(victim);
    }
}

/* Sends what is buffered and then `parts`, and buffers the rest. parts[0] is ours to fill. */
static void transmit(struct conn *conn, struct iovec *parts, size_t count)
{
    size_t buffered = conn->out.len - conn->sent;
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = count};

    if (conn->state == CONN_DEAD)
        return;
    parts[0] = (struct iovec){buffered ? conn->out.data + conn->sent : NULL, buffered};
    ssize_t wrote = conn->out.failed ? 0 : sendmsg(conn->fd, &message, MSG_NOSIGNAL);
    if (conn->out.failed || (wrote < 0 && errno != EAGAIN && errno != EINTR)) {
        conn_kill(conn);
        return;
    }

    size_t taken = wrote > 0 ? (size_t)wrote : 0;
    if (taken >= buffered) {
        taken -= buffered;
        conn->sent = 0;
        buf_reset(&conn->out, KEEP_BYTES);
    } else {
        conn->sent += taken;
        taken = 0;
    }
    for (size_t i = 1; i < count; i++) {
        size_t skip = min_of(taken, parts[i].iov_len);
        if (skip < parts[i].iov_len)
            buf_add(&conn->out, (char *)parts[i].iov_base + skip, parts[i].iov_len - skip);
        taken -= skip;
    }
    charge(conn, conn->out.len);
    enforce_budget(conn);
    if (conn->out.failed)
        conn_kill(conn);
    else if (conn->out.len)
        conn_wake(conn);
}

void reply_flush(struct conn *conn)
{
    struct iovec parts[1];

    if (conn->out.len || conn->out.failed)
        transmit(conn, parts, COUNT_OF(parts));
}

static void add_version(struct conn *conn)
{
    buf_add_string(&conn->out, &PROTOCOL[conn->request.probes]);
    conn->request.probes = 0;
}

static void add_status(struct conn *conn, int status, const char *reason)
{
    add_version(conn);
    buf_add_char(&conn->out, ' ');
    buf_add_uint(&conn->out, (uint64_t)status);
    buf_add_char(&conn->out, ' ');
    header_write_text(&conn->out, reason);
}

void http_inform(struct http_request *request, int status, const char *reason,
                 const struct buf *headers)
{
    struct conn *conn = conn_of(request);

    if (request->old_version || request->reply != REPLY_NONE || headers->failed)
        return;
    add_status(conn, status, reason);
    buf_add(&conn->out, headers->data, headers->len);
    buf_add_string(&conn->out, "\r\n");
    reply_flush(conn);
}

void reply_continue(struct conn *conn)
{
    if (!conn->request.expects_continue || conn->request.reply != REPLY_NONE)
        return;
    conn->request.expects_continue = false;
    http_inform(&conn->request, 100, "Continue", &(struct buf){0});
}

/*
 * Sends one byte that cannot change the reply: the next of the status line's fixed start, or a
 * leading zero of the next chunk's size.
 */
bool reply_probe(struct conn *conn)
{
    struct http_request *request = &conn->request;
    bool streaming = request->reply == REPLY_STREAMING;

    if (!http_writable(request) || request->probes == MAX_PROBES || request->upgraded)
        return true;
    /* A reply with a length has no room for one. Only another server's is ever quiet for long. */
    if (streaming && request->has_length)
        return !request->reason || ++request->probes < QUIET_PROBES;
    if (streaming && request->old_version)
        return false;
    buf_add(&conn->out, streaming ? "0" : &PROTOCOL[request->probes], 1);
    request->probes++;
    reply_flush(conn);
    return true;
}

void http_add_header(struct http_request *request, const char *name, const char *value)
{
    header_write(&request->reply_headers, name, value);
}

void http_add_number(struct http_request *request, const char *name, uint64_t value)
{
    char text[24];

    (void)snprintf(text, sizeof text, "%" PRIu64, value);
    http_add_header(request, name, text);
}

void http_start(struct http_request *request, int status, const char *content_type)
{
    request->status = status;
    if (content_type)
        http_add_header(request, "Content-Type", content_type);
}

void http_start_relayed(struct http_request *request, int status, const char *reason)
{
    request->status = status;
    request->reason = reason;
}

void http_clear_headers(struct http_request *request)
{
    request->reply_headers.len = 0;
}

void http_set_length(struct http_request *request, uint64_t length)
{
    request->has_length = true;
    request->length = length;
}

int http_lend_socket(struct http_request *request)
{
    return fcntl(conn_of(request)->fd, F_DUPFD_CLOEXEC, 0);
}

static const char *date_header(void)
{
    static char text[64];
    static time_t made;
    time_t now = time(NULL);
    struct tm parts;

    if (now != made && gmtime_r(&now, &parts)) {
        made = now;
        (void)strftime(text, sizeof text, "Date: %a, %d %b %Y %H:%M:%S GMT\r\n", &parts);
    }
    return text;
}

/* Whether the rest of the body, should nobody want it, can be skipped to reach the next request. */
static bool body_skippable(const struct http_request *request)
{
    return request->complete || (!request->chunked && !request->expects_continue &&
                                 request->content_length <= MAX_SKIPPED_BODY_BYTES);
}

/* All of the head but what says where the reply ends. */
static void open_head(struct conn *conn)
{
    struct http_request *request = &conn->request;
    struct buf *out = &conn->out;

    add_status(conn, request->status,
               request->reason ? request->reason : reason_phrase(request->status));
    if (!request->reason)
        buf_add_string(out, date_header());
    buf_add(out, request->reply_headers.data, request->reply_headers.len);
    out->failed |= request->reply_headers.failed;
}

static void add_head(struct conn *conn)
{
    struct http_request *request = &conn->request;
    struct buf *out = &conn->out;

    request->close_after |= !request->keep_alive || conn->server->draining ||
                            !body_skippable(request) ||
                            (!request->has_length && request->old_version);
    open_head(conn);
    if (request->has_length && request->status != 204 && request->status != 304) {
        buf_add_string(out, "Content-Length: ");
        buf_add_uint(out, request->length);
        buf_add_string(out, "\r\n");
    } else if (!request->has_length && !request->old_version) {
        buf_add_string(out, "Transfer-Encoding: chunked\r\n");
    }
    if (request->close_after)
        buf_add_string(out, "Connection: close\r\n");
    else if (request->old_version)
        buf_add_string(out, "Connection: keep-alive\r\n");
    buf_add_string(out, "\r\n");
}

void http_upgrade(struct http_request *request, const char *protocol)
{
    struct conn *conn = conn_of(request);

    if (!http_open(request))
        return;
    request->status = 101;
    http_add_header(request, "Upgrade", protocol);
    open_head(conn);
    buf_add_string(&conn->out, "Connection: Upgrade\r\n\r\n");
    request->reply = REPLY_STREAMING;
    request->upgraded = request->close_after = true;
    request->complete = false;
    conn->state = CONN_UPGRADED;
    reply_flush(conn);
    conn_wake(conn);
}

void http_shorten_queue(struct http_request *request)
{
    int bytes = SHORT_QUEUE_BYTES;

    (void)setsockopt(conn_of(request)->fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &bytes, sizeof bytes);
}

static void send_part(struct http_request *request, const struct buf *part, bool last)
{
    struct conn *conn = conn_of(request);
    size_t len = part ? part->len : 0;
    bool head_only = strcmp(http_method(request), "HEAD") == 0;
    char size_line[24];
    struct iovec parts[5];
    size_t count = 1;

    if (!http_open(request))
        return;
    if (part && part->failed) {
        log_event("http.reply_failed", "cause=\"out of memory\"");
        http_abort(request);
        return;
    }
    if (request->reply == REPLY_NONE && last && !request->has_length)
        http_set_length(request, len);
    if (request->reply == REPLY_NONE)
        add_head(conn);
    request->reply = last || head_only ? REPLY_ENDED : REPLY_STREAMING;

    bool framed = !request->has_length && !request->old_version && !head_only && !request->upgraded;
    if (len && framed) {
        int digits = snprintf(size_line, sizeof size_line, "%zx\r\n", len);
        parts[count++] = (struct iovec){size_line, (size_t)digits};
    }
    if (len)
        request->probes = 0;
    if (len && !head_only)
        parts[count++] = (struct iovec){part->data, len};
    if (len && framed)
        parts[count++] = (struct iovec){"\r\n", 2};
    if (last && framed)
        parts[count++] = (struct iovec){"0\r\n\r\n", 5};
    if (count > 1 || conn->out.len || conn->out.failed)
        transmit(conn, parts, count);
    if (request->reply == REPLY_ENDED)
        conn_wake(conn);
}

void http_write(struct http_request *request, const struct buf *part)
{
    send_part(request, part, false);
}

void http_end(struct http_request *request, const struct buf *part)
{
    send_part(request, part, true);
}

void http_abort(struct http_request *request)
{
    if (!http_open(request))
        return;
    request->reply = REPLY_ENDED;
    request->aborted = request->close_after = true;
    conn_wake(conn_of(request));
}

bool http_open(const struct http_request *request)
{
    return request->reply != REPLY_ENDED && conn_of(request)->state != CONN_DEAD;
}

bool http_writable(const struct http_request *request)
{
    return http_open(request) && !conn_of(request)->out.len;
}

void http_want_writable(struct http_request *request)
{
    if (http_open(request) && !request->wants_writable) {
        request->wants_writable = true;
        conn_wake(conn_of(request));
    }
}

bool http_committed(const struct http_request *request)
{
    return request->reply != REPLY_NONE;
}
