/* One request and its reply. As in the server, no handler runs inside the parser. */
#include <llhttp.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "execd/http/server.h"
#include "link_pool.h"

enum exchange_state {
    EXCHANGE_HEAD,
    EXCHANGE_BODY,
    EXCHANGE_UPGRADED,
    EXCHANGE_ENDED,
};

struct exchange {
    struct http_client *client;
    struct address address;
    struct link *link;
    const struct exchange_handler *handler;
    void *arg;

    /* Kept while the request can be sent again, should a reused connection prove to be closed. */
    struct buf request;
    bool head_only, chunked, closes, upgrades, finished;

    enum exchange_state state;
    llhttp_t parser;
    struct buf head; /* the reason, then the headers */
    size_t head_wire_bytes;
    bool head_complete, complete;
    char *body; /* of this read, gathered in place */
    size_t body_len;
};

static struct exchange *exchange_of(llhttp_t *parser)
{
    return container_of(parser, struct exchange, parser);
}

/* Trailers come through these two as well, and are dropped. */
static int on_text(llhttp_t *parser, const char *data, size_t len)
{
    if (exchange_of(parser)->state == EXCHANGE_HEAD)
        buf_add(&exchange_of(parser)->head, data, len);
    return 0;
}

static int on_text_end(llhttp_t *parser)
{
    if (exchange_of(parser)->state == EXCHANGE_HEAD)
        headers_end_text(&exchange_of(parser)->head);
    return 0;
}

/* llhttp does not always report the end of a reason that is missing. */
static int on_name(llhttp_t *parser, const char *data, size_t len)
{
    if (!exchange_of(parser)->head.len)
        (void)on_text_end(parser);
    return on_text(parser, data, len);
}

static int on_headers_complete(llhttp_t *parser)
{
    exchange_of(parser)->head_complete = true;
    return HPE_PAUSED;
}

static int on_body(llhttp_t *parser, const char *data, size_t len)
{
    struct exchange *exchange = exchange_of(parser);

    memmove(exchange->body + exchange->body_len, data, len);
    exchange->body_len += len;
    return 0;
}

static int on_message_complete(llhttp_t *parser)
{
    exchange_of(parser)->complete = true;
    return HPE_PAUSED;
}

static void await_head(struct exchange *exchange)
{
    static const llhttp_settings_t settings = {
        .on_status = on_text,
        .on_status_complete = on_text_end,
        .on_header_field = on_name,
        .on_header_field_complete = on_text_end,
        .on_header_value = on_text,
        .on_header_value_complete = on_text_end,
        .on_headers_complete = on_headers_complete,
        .on_body = on_body,
        .on_message_complete = on_message_complete,
    };

    llhttp_init(&exchange->parser, HTTP_RESPONSE, &settings);
    exchange->head.len = 0;
    exchange->head_complete = false;
}

/* The last thing that a callback does: the exchange may be gone afterwards. */
static void end(struct exchange *exchange, bool reusable, const struct error *err)
{
    if (reusable && !exchange->closes && exchange->finished && link_writable(exchange->link) &&
        !link_broken(exchange->link))
        link_pool_put(exchange->client, &exchange->address, exchange->link);
    else
        link_free(exchange->link);
    exchange->link = NULL;
    exchange->state = EXCHANGE_ENDED;
    exchange->handler->on_end(exchange->arg, err);
}

static int check_head(const struct exchange *exchange, const struct reply_head *head,
                      struct error *err)
{
    const char *name, *value;

    if (exchange->parser.content_length > INT64_MAX)
        return error_invalid(err, "bad HTTP reply: Content-Length is too large");
    if (head->status < 100 || (head->status == 101 && !exchange->upgrades))
        return error_invalid(err, "bad HTTP reply: status %d", head->status);
    for (struct headers rest = head->headers; headers_next(&rest, &name, &value);) {
        if (!*name || strpbrk(name, " \t"))
            return error_invalid(err, "bad HTTP reply: invalid header name");
        if (strcasecmp(name, "Transfer-Encoding") == 0 && strcasecmp(value, "chunked") != 0)
            return error_invalid(err, "bad HTTP reply: a Transfer-Encoding other than chunked");
    }
    return 0;
}

static int take_head(struct exchange *exchange, struct error *err)
{
    const llhttp_t *parser = &exchange->parser;
    int status = parser->status_code;

    if (!exchange->head.len)
        headers_end_text(&exchange->head);
    if (exchange->head.failed)
        return error_no_memory(err);
    const char *reason = exchange->head.data;
    struct reply_head head = {
        status,
        reason,
        {reason + strlen(reason) + 1, reason + exchange->head.len},
        .has_body = !exchange->head_only && status >= 200 && status != 204 && status != 304,
        .length = parser->flags & F_CONTENT_LENGTH ? parser->content_length : BODY_CHUNKED};
    if (check_head(exchange, &head, err) < 0)
        return -1;
    if (status == 101)
        exchange->state = EXCHANGE_UPGRADED;
    else if (status >= 200)
        exchange->state = EXCHANGE_BODY;
    exchange->complete = status >= 200 && (!head.has_body || !head.length);
    exchange->handler->on_head(exchange->arg, &head);
    if (exchange->state == EXCHANGE_HEAD)
        await_head(exchange);
    return 0;
}

/* Takes from the front of the input, up to the end of a head or of the reply. */
static int parse(struct exchange *exchange, char **data, size_t *len, struct error *err)
{
    bool in_head = exchange->state == EXCHANGE_HEAD;
    size_t used = in_head ? min_of(*len, HTTP_MAX_HEAD_BYTES - exchange->head_wire_bytes) : *len;

    if (!used)
        return error_invalid(err, "the reply's header is larger than %zu bytes",
                             HTTP_MAX_HEAD_BYTES);
    exchange->body = *data;
    exchange->body_len = 0;
    llhttp_errno_t result = llhttp_execute(&exchange->parser, *data, used);
    if (exchange->body_len)
        exchange->handler->on_body(exchange->arg, exchange->body, exchange->body_len);
    if (result != HPE_OK && result != HPE_PAUSED)
        return error_invalid(err, "bad HTTP reply: %s", llhttp_get_error_reason(&exchange->parser));
    if (result == HPE_PAUSED)
        used = (size_t)(llhttp_get_error_pos(&exchange->parser) - *data);
    llhttp_resume(&exchange->parser);
    *data += used;
    *len -= used;
    /* Over all heads, so that there is an end to 1xx as well. */
    exchange->head_wire_bytes += in_head ? used : 0;
    return in_head && exchange->head_complete ? take_head(exchange, err) : 0;
}

static bool keeps_alive(const llhttp_t *parser)
{
    return parser->http_minor ? !(parser->flags & F_CONNECTION_CLOSE)
                              : parser->flags & F_CONNECTION_KEEP_ALIVE;
}

static void pass_rest(struct exchange *exchange, const char *data, size_t len)
{
    if (len || exchange->head.len)
        exchange->handler->on_body(exchange->arg, data, len);
    buf_done(&exchange->head);
}

static void on_data(void *arg, char *data, size_t len)
{
    struct exchange *exchange = arg;
    struct error err;

    buf_done(&exchange->request);
    while (len && !exchange->complete && exchange->state != EXCHANGE_UPGRADED) {
        if (parse(exchange, &data, &len, &err) < 0) {
            end(exchange, false, &err);
            return;
        }
    }
    if (exchange->complete) {
        end(exchange, !len && keeps_alive(&exchange->parser), NULL);
        return;
    }
    link_acknowledge(exchange->link);
    if (exchange->state != EXCHANGE_HEAD)
        pass_rest(exchange, data, len);
}

static void on_writable(void *arg)
{
    struct exchange *exchange = arg;

    exchange->handler->on_writable(exchange->arg);
}

static void on_end(void *arg, const struct error *cause);

static const struct link_handler link_handler = {on_data, on_writable, on_end};

/* Dials, unless it has a link. */
static int send_head(struct exchange *exchange, struct error *err)
{
    if (!exchange->link && link_dial(exchange->client->base, &exchange->address, &link_handler,
                                     exchange, &exchange->link, err) < 0)
        return -1;
    link_write(exchange->link, &(struct bytes){exchange->request.data, exchange->request.len}, 1);
    return 0;
}

static void on_end(void *arg, const struct error *cause)
{
    struct exchange *exchange = arg;
    struct error err;

    if (exchange->request.len) {
        link_free(exchange->link);
        exchange->link = NULL;
        int sent = send_head(exchange, &err);
        buf_done(&exchange->request);
        if (sent < 0)
            end(exchange, false, &err);
    } else if (exchange->state == EXCHANGE_UPGRADED && !cause) {
        exchange->handler->on_end(exchange->arg, NULL);
    } else if (cause || (exchange->state == EXCHANGE_BODY &&
                         !(exchange->parser.flags & (F_CHUNKED | F_CONTENT_LENGTH)))) {
        end(exchange, false, cause);
    } else {
        error_record(&err, ERROR_INTERNAL, "the connection closed %s",
                     exchange->head_wire_bytes ? "in the middle of the reply" : "with no reply");
        end(exchange, false, &err);
    }
}

static bool may_repeat(const struct exchange_request *request)
{
    static const char *const methods[] = {"GET", "HEAD", "OPTIONS"};

    for (size_t i = 0; request->body_length == BODY_NONE && i < COUNT_OF(methods); i++) {
        if (strcmp(request->method, methods[i]) == 0)
            return true;
    }
    return false;
}

static void write_head(struct buf *out, const struct exchange_request *request)
{
    buf_add_string(out, request->method);
    buf_add_char(out, ' ');
    buf_add_string(out, request->target);
    buf_add_string(out, " HTTP/1.1\r\n");
    buf_add(out, request->headers->data, request->headers->len);
    out->failed |= request->headers->failed;
    if (request->body_length == BODY_CHUNKED) {
        header_write(out, "Transfer-Encoding", "chunked");
    } else if (request->body_length != BODY_NONE) {
        buf_add_string(out, "Content-Length: ");
        buf_add_uint(out, request->body_length);
        buf_add_string(out, "\r\n");
    }
    buf_add_string(out, "\r\n");
}

int exchange_start(struct http_client *client, const struct exchange_request *request,
                   const struct exchange_handler *handler, void *arg, struct exchange **started,
                   struct error *err)
{
    struct exchange *exchange = malloc(sizeof *exchange);

    if (!exchange)
        return error_no_memory(err);
    *exchange =
        (struct exchange){.client = client,
                          .address = *request->address,
                          .link = link_pool_take(client, request->address, !may_repeat(request)),
                          .handler = handler,
                          .arg = arg,
                          .head_only = strcmp(request->method, "HEAD") == 0,
                          .chunked = request->body_length == BODY_CHUNKED,
                          .closes = request->closes,
                          .upgrades = request->upgrades,
                          .finished = request->body_length == BODY_NONE};
    bool reused = exchange->link != NULL;
    if (reused)
        link_hand_over(exchange->link, &link_handler, exchange);
    await_head(exchange);
    write_head(&exchange->request, request);
    if ((exchange->request.failed ? error_no_memory(err) : send_head(exchange, err)) < 0) {
        exchange_free(exchange);
        return -1;
    }
    if (!reused || !may_repeat(request))
        buf_done(&exchange->request);
    *started = exchange;
    return 0;
}

void exchange_free(struct exchange *exchange)
{
    if (!exchange)
        return;
    link_free(exchange->link);
    buf_done(&exchange->request);
    buf_done(&exchange->head);
    free(exchange);
}

static void write_chunk(struct link *link, const char *data, size_t len)
{
    char size[24];
    int digits = snprintf(size, sizeof size, "%zx\r\n", len);
    const struct bytes parts[] = {{size, (size_t)digits}, {data, len}, {"\r\n", 2}};

    link_write(link, parts, COUNT_OF(parts));
}

void exchange_write(struct exchange *exchange, const char *data, size_t len)
{
    if (exchange->link && len && exchange->chunked)
        write_chunk(exchange->link, data, len);
    else if (exchange->link && len)
        link_write(exchange->link, &(struct bytes){data, len}, 1);
}

void exchange_finish(struct exchange *exchange)
{
    if (exchange->state == EXCHANGE_UPGRADED)
        link_shut(exchange->link);
    else if (exchange->link && exchange->chunked && !exchange->finished)
        write_chunk(exchange->link, "", 0);
    exchange->finished = true;
}

bool exchange_connected(const struct exchange *exchange)
{
    return exchange->link && link_connected(exchange->link);
}

bool exchange_writable(const struct exchange *exchange)
{
    return !exchange->link || link_writable(exchange->link);
}

void exchange_pause(struct exchange *exchange, bool paused)
{
    if (exchange->link)
        link_pause(exchange->link, paused);
}
