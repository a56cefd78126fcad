#include "execd/api/access.h"

#include <sha2.h>
#include <string.h>
#include <strings.h>

#include "execd/base/address.h"
#include "execd/base/codec.h"
#include "execd/http/request.h"

#define TOKEN_HEADER "X-EXECD-ACCESS-TOKEN"
#define BEARER "Bearer "

static void hash(const char *text, uint8_t digest[TOKEN_DIGEST_BYTES])
{
    SHA2_CTX context;

    SHA256Init(&context);
    SHA256Update(&context, (const uint8_t *)text, strlen(text));
    SHA256Final(digest, &context);
    explicit_bzero(&context, sizeof context);
}

static bool parse_digest(const char *text, uint8_t digest[TOKEN_DIGEST_BYTES])
{
    const char *hex = strrchr(text, ':') + 1;
    size_t colons = 0;

    for (const char *at = text; at < hex; at++)
        colons += *at == ':';
    if ((colons != 1 && colons != 3) || strlen(hex) != (size_t)TOKEN_DIGEST_BYTES * 2)
        return false;
    for (size_t i = 0; i < TOKEN_DIGEST_BYTES; i++) {
        int high = hex_digit(hex[2 * i]), low = hex_digit(hex[2 * i + 1]);
        if (high < 0 || low < 0)
            return false;
        digest[i] = (uint8_t)(high * 16 + low);
    }
    return true;
}

int token_parse(const char *text, struct token *token, struct error *err)
{
    struct token parsed = {.set = true};
    size_t len = strlen(text);

    if (!len)
        return error_invalid(err, "the token is empty");
    for (size_t i = 0; i < len; i++) {
        unsigned char c = (unsigned char)text[i];
        if (c < 0x20 || c == 0x7F || (c == ' ' && (i == 0 || i == len - 1)))
            return error_invalid(err, "no header can carry this token: it has a control "
                                      "character, or a space at one end");
    }
    if (strncmp(text, TOKEN_DIGEST_PREFIX, strlen(TOKEN_DIGEST_PREFIX)) != 0)
        hash(text, parsed.digest);
    else if (!parse_digest(text, parsed.digest))
        return error_invalid(err, "a digest is sha256: and 64 hex digits");
    *token = parsed;
    return 0;
}

/* Digests are compared, and all of their bytes, so timing tells neither length nor prefix. */
static bool token_matches(const struct token *token, const char *offered)
{
    uint8_t digest[TOKEN_DIGEST_BYTES];
    volatile uint8_t difference = 0;

    if (!offered || !*offered)
        return false;
    hash(offered, digest);
    for (size_t i = 0; i < sizeof digest; i++)
        difference |= digest[i] ^ token->digest[i];
    return difference == 0;
}

static const char *bearer_token(const char *value)
{
    if (!value || strncasecmp(value, BEARER, strlen(BEARER)) != 0)
        return NULL;
    value += strlen(BEARER);
    return value + strspn(value, " ");
}

bool access_is_token(const struct access *access, const char *name, const char *value)
{
    if (strcasecmp(name, "Authorization") == 0)
        value = bearer_token(value);
    else if (strcasecmp(name, TOKEN_HEADER) != 0)
        return false;
    return access->token.set && token_matches(&access->token, value);
}

/* Only the first is tried, so that one request is one guess. */
static bool protocol_matches(const struct token *token, const struct http_request *request,
                             const char *prefix)
{
    struct header_items offers = {http_headers(request), .name = "Sec-WebSocket-Protocol"};
    size_t skip = strlen(prefix), len;

    for (struct bytes offer; header_items_next(&offers, &offer);) {
        if (strncmp(offer.data, prefix, skip) != 0)
            continue;
        scoped_mem char *text = strndup(offer.data + skip, offer.len - skip);
        if (!text || !base64_decode(text, text, &len))
            return false;
        text[len] = '\0';
        return strlen(text) == len && token_matches(token, text);
    }
    return false;
}

static bool origin_allowed(const struct access *access, const char *origin)
{
    for (size_t i = 0; origin && i < access->origins.count; i++) {
        const char *allowed = access->origins.items[i];
        if (strcmp(allowed, "*") == 0 || strcasecmp(allowed, origin) == 0)
            return true;
    }
    return false;
}

static int check_not_a_page(const struct access *access, const struct http_request *request,
                            struct error *err)
{
    const char *origin = http_header(request, "Origin");
    const char *host = http_host(request);

    if ((origin || http_header(request, "Sec-Fetch-Site")) && !origin_allowed(access, origin))
        return error_set(err, ERROR_FORBIDDEN,
                         "a request with Origin or Sec-Fetch-Site may come from a web page; set "
                         "--access-token, or name the page with --allow-origin");
    /* A page on a name that was rebound to 127.0.0.1 sends neither header with a GET. */
    if (host && !access->any_host && !host_is_loopback(host))
        return error_set(err, ERROR_FORBIDDEN,
                         "Host is not localhost, so the request may come from a web page; set "
                         "--access-token or --allow-unauthenticated");
    return 0;
}

int access_check(const struct access *access, const struct http_request *request,
                 const char *token_protocol, struct error *err)
{
    if (!access->token.set)
        return http_from_loopback(request) ? check_not_a_page(access, request, err) : 0;
    const char *header = http_header(request, TOKEN_HEADER);
    if (token_matches(&access->token, header) ||
        token_matches(&access->token, bearer_token(http_header(request, "Authorization"))) ||
        (!header && token_protocol && protocol_matches(&access->token, request, token_protocol)))
        return 0;
    return error_set(err, ERROR_UNAUTHORIZED,
                     "missing or wrong token: send Authorization: Bearer TOKEN or "
                     "X-EXECD-ACCESS-TOKEN: TOKEN");
}

bool access_answer_cors(const struct access *access, struct http_request *request)
{
    const char *origin = access->origins.count ? http_header(request, "Origin") : NULL;

    if (!origin_allowed(access, origin))
        return false;
    http_add_header(request, "Access-Control-Allow-Origin", origin);
    http_add_header(request, "Access-Control-Expose-Headers", "*");
    http_add_header(request, "Vary", "Origin");

    const char *method = http_header(request, "Access-Control-Request-Method");
    const char *headers = http_header(request, "Access-Control-Request-Headers");
    if (!method || strcmp(http_method(request), "OPTIONS") != 0)
        return false;
    http_add_header(request, "Access-Control-Allow-Methods", method);
    if (headers)
        http_add_header(request, "Access-Control-Allow-Headers", headers);
    http_start(request, 204, NULL);
    http_end(request, NULL);
    return true;
}
