#include "execd/http/multipart.h"

#include <string.h>
#include <strings.h>

#define SPACES " \t"

/* The first `; name=value` of a header's value, which ends at a line's end. */
static bool find_parameter(const char *at, const char *name, struct bytes *value)
{
    while (*(at += strcspn(at, ";\r\n")) == ';') {
        const char *key = at + 1 + strspn(at + 1, SPACES);
        size_t len = strcspn(key, "=;\r\n");
        at = key + len;
        if (*at != '=')
            continue;
        bool quoted = at[1] == '"';
        *value = (struct bytes){at += 1 + quoted, 0};
        if (!quoted)
            at += strcspn(at, ";\r\n" SPACES);
        while (quoted && !strchr("\"\r\n", *at))
            at += 1 + (*at == '\\' && at[1] == '"');
        value->len = (size_t)(at - value->data);
        if (len == strlen(name) && strncasecmp(key, name, len) == 0)
            return true;
    }
    return false;
}

int multipart_init(struct multipart *parser, const char *content_type, struct error *err)
{
    static const char type[] = "multipart/form-data";
    struct bytes boundary;

    if (!content_type || strncasecmp(content_type, type, sizeof type - 1) != 0)
        return error_invalid(err, "the Content-Type must be %s", type);
    if (!find_parameter(content_type, "boundary", &boundary) || !boundary.len ||
        boundary.len > MULTIPART_MAX_BOUNDARY_BYTES)
        return error_invalid(err, "the Content-Type needs a boundary of 1 to %d bytes",
                             MULTIPART_MAX_BOUNDARY_BYTES);
    /* The first boundary has no line before it to end. */
    *parser = (struct multipart){.delimiter_len = boundary.len + 4, .held = 2};
    memcpy(stpcpy(parser->delimiter, "\r\n--"), boundary.data, boundary.len);
    return 0;
}

static struct bytes take(struct bytes *input, size_t len)
{
    struct bytes taken = {input->data, len};

    *input = (struct bytes){input->data + len, input->len - len};
    return taken;
}

/*
 * Gives what is content, and returns whether the delimiter is complete. Only its first byte is a
 * carriage return, so a try that fails cannot hide the start of another.
 */
static bool find_delimiter(struct multipart *parser, struct bytes *input, struct bytes *content)
{
    const char *delimiter = parser->delimiter, *end = input->data + input->len;
    size_t len = parser->delimiter_len, more = min_of(len - parser->held, input->len);

    *content = (struct bytes){0};
    if (memcmp(input->data, delimiter + parser->held, more) == 0) {
        (void)take(input, more);
        parser->held = (parser->held + more) % len;
        return !parser->held;
    }
    if (parser->held) {
        *content = (struct bytes){delimiter, parser->held};
        parser->held = 0;
        return false;
    }
    const char *at = input->data + 1;
    while ((at = memchr(at, '\r', (size_t)(end - at))) &&
           memcmp(at, delimiter, min_of(len, (size_t)(end - at))) != 0)
        at++;
    *content = take(input, (size_t)((at ? at : end) - input->data));
    return false;
}

static int take_header(struct multipart *parser, struct bytes *input, struct multipart_event *event,
                       struct error *err)
{
    struct buf *header = &parser->header;
    const char *newline = memchr(input->data, '\n', input->len);
    struct bytes line = take(input, newline ? (size_t)(newline - input->data) + 1 : input->len);

    if (header->len + line.len > MULTIPART_MAX_HEADER_BYTES)
        return error_set(err, ERROR_TOO_LARGE, "a part's header is larger than %zu bytes",
                         MULTIPART_MAX_HEADER_BYTES);
    buf_add(header, line.data, line.len);
    char *text = buf_string(header);
    if (!text)
        return error_no_memory(err);
    if (header->len < 3 || memcmp(text + header->len - 3, "\n\r\n", 3) != 0)
        return 0;
    const char *disposition = strcasestr(text, "\nContent-Disposition:");
    *event = (struct multipart_event){MULTIPART_BEGIN, {"", 0}};
    if (disposition && find_parameter(disposition + 1, "name", &event->data))
        text[event->data.data - text + (ptrdiff_t)event->data.len] = '\0';
    else
        event->data = (struct bytes){"", 0};
    parser->state = MULTIPART_BODY;
    parser->in_part = true;
    return 0;
}

static int take_boundary_end(struct multipart *parser, char c, struct error *err)
{
    if (c == '-') {
        parser->state = parser->state == MULTIPART_CLOSING ? MULTIPART_FINISHED : MULTIPART_CLOSING;
        return 0;
    }
    if (parser->state == MULTIPART_CLOSING || !c || !strchr("\r\n" SPACES, c))
        return error_invalid(err, "a multipart boundary is followed by something else");
    if (c == '\n') {
        parser->header.len = 0;
        buf_add_char(&parser->header, c);
        parser->state = MULTIPART_HEADER;
    }
    return 0;
}

int multipart_next(struct multipart *parser, struct bytes *input, struct multipart_event *event,
                   struct error *err)
{
    *event = (struct multipart_event){0};
    switch (parser->state) {
    case MULTIPART_PREAMBLE:
    case MULTIPART_BODY:
        if (find_delimiter(parser, input, &event->data))
            parser->state = MULTIPART_AFTER_BOUNDARY;
        else if (parser->in_part && event->data.len)
            event->kind = MULTIPART_DATA;
        return 0;
    case MULTIPART_HEADER:
        return take_header(parser, input, event, err);
    case MULTIPART_FINISHED:
        (void)take(input, input->len);
        return 0;
    default:
        if (take_boundary_end(parser, *take(input, 1).data, err) < 0)
            return -1;
        if (parser->in_part &&
            (parser->state == MULTIPART_HEADER || parser->state == MULTIPART_FINISHED)) {
            parser->in_part = false;
            event->kind = MULTIPART_END;
        }
        return 0;
    }
}

void multipart_done(struct multipart *parser)
{
    buf_done(&parser->header);
}
