/*
 * Feeds llhttp and adds the checks that it lacks. Its callbacks only store what they are given, so
 * no handler ever runs inside the parser.
 */
#include <string.h>
#include <strings.h>

#include "conn.h"

static struct http_request *request_of(const llhttp_t *parser)
{
    return &container_of(parser, struct conn, parser)->request;
}

static int on_text(llhttp_t *parser, const char *data, size_t len)
{
    struct http_request *request = request_of(parser);

    /* Trailers come through here too, and are ignored. */
    if (!request->head_complete)
        buf_add(&request->head, data, len);
    return 0;
}

/* The method is noted early, so that even a refusal of HEAD has no body. */
static int on_url(llhttp_t *parser, const char *data, size_t len)
{
    request_of(parser)->method = llhttp_method_name(parser->method);
    return on_text(parser, data, len);
}

static int on_text_end(llhttp_t *parser)
{
    struct http_request *request = request_of(parser);

    if (request->head_complete)
        return 0;
    headers_end_text(&request->head);
    if (!request->headers_start)
        request->headers_start = request->head.len;
    return 0;
}

static int on_headers_complete(llhttp_t *parser)
{
    struct http_request *request = request_of(parser);

    request->head_complete = true;
    request->chunked = parser->flags & F_CHUNKED;
    request->content_length = parser->content_length;
    request->keep_alive = llhttp_should_keep_alive(parser);
    /* With no body, the message ends in this same call, and pauses there. */
    return request->chunked || request->content_length ? HPE_PAUSED : 0;
}

/* Closes the holes that chunk headers leave, so that the body so far is one span. */
static int on_body(llhttp_t *parser, const char *data, size_t len)
{
    struct conn *conn = container_of(parser, struct conn, parser);

    if (conn->body_start == conn->body_end)
        conn->body_start = conn->body_end = (size_t)(data - conn->in.data);
    else
        memmove(conn->in.data + conn->body_end, data, len);
    conn->body_end += len;
    return 0;
}

static int on_message_complete(llhttp_t *parser)
{
    request_of(parser)->complete = true;
    return HPE_PAUSED;
}

void parser_reset(struct conn *conn)
{
    static const llhttp_settings_t settings = {
        .on_url = on_url,
        .on_url_complete = on_text_end,
        .on_header_field = on_text,
        .on_header_field_complete = on_text_end,
        .on_header_value = on_text,
        .on_header_value_complete = on_text_end,
        .on_headers_complete = on_headers_complete,
        .on_body = on_body,
        .on_message_complete = on_message_complete,
    };

    llhttp_init(&conn->parser, HTTP_REQUEST, &settings);
}

/* A proxy in front of us could read a folded line as a header of its own. */
static bool has_fold(struct http_request *request, const char *data, size_t len)
{
    for (size_t i = 0; i < len; i++) {
        if (request->last_head_byte == '\n' && (data[i] == ' ' || data[i] == '\t'))
            return true;
        request->last_head_byte = data[i];
    }
    return false;
}

static int check_header(struct http_request *request, const char *name, const char *value,
                        struct error *err)
{
    if (!*name || strpbrk(name, " \t"))
        return error_invalid(err, "bad HTTP request: invalid header name");
    if (strcasecmp(name, "Host") == 0) {
        if (request->host)
            return error_invalid(err, "bad HTTP request: more than one Host header");
        request->host = value;
    } else if (strcasecmp(name, "Transfer-Encoding") == 0) {
        if (strcasecmp(value, "chunked") != 0)
            return error_set(err, ERROR_UNSUPPORTED, "the only Transfer-Encoding is chunked");
        if (request->old_version || !request->chunked)
            return error_invalid(err, "bad HTTP request: misplaced Transfer-Encoding");
    } else if (strcasecmp(name, "Expect") == 0) {
        request->expects_continue =
            strcasecmp(value, "100-continue") == 0 && !request->old_version && !request->complete;
    }
    return 0;
}

static void split_target(struct http_request *request)
{
    static const char scheme[] = "http://";
    char *target = request->head.data;

    if (strncasecmp(target, scheme, sizeof scheme - 1) == 0) {
        /* The host moves over the scheme, which makes room to end it. It overrides the header. */
        char *host = target + sizeof scheme - 1;
        size_t len = strcspn(host, "/?");
        memmove(target, host, len);
        target[len] = '\0';
        request->host = target;
        target = host + len;
    }
    char *mark = strchr(target, '?');
    if (mark) {
        *mark = '\0';
        request->query = mark + 1;
    }
    request->path = *target ? target : "/";
}

static int finish_head(struct conn *conn, struct error *err)
{
    struct http_request *request = &conn->request;
    const struct buf *head = &request->head;

    if (conn->parser.http_major != 1)
        return error_invalid(err, "bad HTTP request: only HTTP/1.1 and HTTP/1.0 are spoken");
    request->old_version = conn->parser.http_minor == 0;
    /* The largest numbers stand for other things. */
    if (request->content_length > INT64_MAX)
        return error_invalid(err, "bad HTTP request: Content-Length is too large");

    for (size_t at = request->headers_start; at < head->len;) {
        const char *name = head->data + at;
        at += strlen(name) + 1;
        if (at >= head->len)
            return error_invalid(err, "bad HTTP request: invalid header");
        if (check_header(request, name, head->data + at, err) < 0)
            return -1;
        at += strlen(head->data + at) + 1;
    }
    if (!request->host && !request->old_version)
        return error_invalid(err, "bad HTTP request: no Host header");
    split_target(request);
    return 0;
}

static int account_head(struct conn *conn, const char *data, size_t len, struct error *err)
{
    struct http_request *request = &conn->request;

    request->head_wire_bytes += len;
    if (has_fold(request, data, len))
        return error_invalid(err, "bad HTTP request: folded header line");
    if (request->head.failed)
        return error_no_memory(err);
    if (request_charge(request, err) < 0)
        return -1;
    if (request->head_complete)
        return finish_head(conn, err);
    if (request->head_wire_bytes >= HTTP_MAX_HEAD_BYTES)
        return error_set(err, ERROR_TOO_LARGE, "the request header is larger than %zu bytes",
                         HTTP_MAX_HEAD_BYTES);
    return 0;
}

int parser_feed(struct conn *conn, struct error *err)
{
    const char *data = conn->in.data + conn->parsed;
    size_t len = conn->in.len - conn->parsed;
    bool in_head = !conn->request.head_complete;

    /* Some clients end a body with an extra line break. It does not begin a request. */
    if (!conn->request.head_wire_bytes && (*data == '\r' || *data == '\n')) {
        conn->parsed++;
        return 0;
    }
    if (in_head)
        len = min_of(len, HTTP_MAX_HEAD_BYTES - conn->request.head_wire_bytes);
    llhttp_errno_t result = llhttp_execute(&conn->parser, data, len);
    if (result == HPE_PAUSED) {
        len = (size_t)(llhttp_get_error_pos(&conn->parser) - data);
        llhttp_resume(&conn->parser);
    } else if (result != HPE_OK) {
        return error_invalid(err, "bad HTTP request: %s", llhttp_get_error_reason(&conn->parser));
    }
    conn->parsed += len;
    return in_head ? account_head(conn, data, len, err) : 0;
}
