/* Where the server is, and how to be let in. */
#include <string.h>
#include <strings.h>

#include "internal.h"

#define SCHEME "http://"

static int parse_url(struct jupyter *jupyter, const char *url, struct error *err)
{
    if (strncasecmp(url, SCHEME, strlen(SCHEME)) != 0 || strpbrk(url, " \t\r\n?#@"))
        return error_invalid(err, "expected http://HOST[:PORT][/PATH]; there is no TLS");
    const char *host = url + strlen(SCHEME), *path = host + strcspn(host, "/");
    size_t len = strlen(path);
    while (len && path[len - 1] == '/')
        len--;
    jupyter->host = arena_copy(&jupyter->arena, host, (size_t)(path - host));
    jupyter->base_path = arena_copy(&jupyter->arena, path, len);
    if (!jupyter->host || !jupyter->base_path)
        return error_no_memory(err);
    const char *colon = strrchr(jupyter->host, ':');
    const char *address = colon && !strchr(colon, ']')
                              ? jupyter->host
                              : arena_join(&jupyter->arena, jupyter->host, ':', "80");
    return address ? address_parse(address, &jupyter->address, err) : error_no_memory(err);
}

int jupyter_new(struct event_base *base, struct http_client *client,
                const struct jupyter_config *config, struct jupyter **made, struct error *err)
{
    struct jupyter *jupyter = malloc(sizeof *jupyter);

    if (!jupyter)
        return error_no_memory(err);
    *jupyter = (struct jupyter){.base = base, .client = client, .config = *config};
    list_init(&jupyter->calls);
    list_init(&jupyter->contexts);
    list_init(&jupyter->runs);
    if (parse_url(jupyter, config->url, err) < 0) {
        jupyter_free(jupyter);
        return -1;
    }
    *made = jupyter;
    return 0;
}

void jupyter_free(struct jupyter *jupyter)
{
    if (!jupyter)
        return;
    calls_free(jupyter);
    list_each (node, &jupyter->contexts)
        context_free(container_of(node, struct code_context, node));
    runs_free(jupyter);
    arena_done(&jupyter->arena);
    free(jupyter);
}

void server_prepare(const struct jupyter *jupyter, const char *path, const char *id,
                    const char *rest, struct buf *target, struct buf *headers)
{
    const char *const parts[] = {jupyter->base_path, path, id, rest};
    scoped_buf struct buf token = {0};

    for (size_t i = 0; i < COUNT_OF(parts); i++)
        buf_add_string(target, parts[i] ? parts[i] : "");
    (void)buf_string(target);
    header_write(headers, "Host", jupyter->host);
    if (jupyter->config.token)
        buf_add_string(&token, jupyter->config.token);
    else if (address_is_loopback(&jupyter->address.any))
        runtime_file_token(address_port(&jupyter->address), &token);
    if (token.len && buf_string(&token)) {
        buf_add_string(headers, "Authorization: Token ");
        header_write_text(headers, token.data);
    } else {
        /* A server without a token wants these two to agree instead. */
        header_write(headers, "Cookie", "_xsrf=execd");
        header_write(headers, "X-XSRFToken", "execd");
    }
    headers->failed |= target->failed || token.failed;
}

const char *text_at(const cJSON *object, const char *name)
{
    const char *text = json_member_text(object, name);

    return text ? text : "";
}
