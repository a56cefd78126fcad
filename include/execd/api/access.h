/* Who may call: the token, and the rule that keeps web pages out when there is none. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "execd/base/error.h"
#include "execd/base/util.h"

#define TOKEN_DIGEST_BYTES 32
#define TOKEN_DIGEST_PREFIX "sha256:"

struct http_request;

/* Only a digest is ever kept. */
struct token {
    bool set;
    uint8_t digest[TOKEN_DIGEST_BYTES];
};

struct access {
    struct token token;
    bool any_host;
    struct strings origins; /* borrowed */
};

/* The token itself, sha256:HEX or sha256:KID:NONCE:HEX. No message quotes it. */
int token_parse(const char *text, struct token *token, struct error *err);
/* `token_protocol` is the route's, or NULL. */
int access_check(const struct access *access, const struct http_request *request,
                 const char *token_protocol, struct error *err);
/* Whether that header holds the token. */
bool access_is_token(const struct access *access, const char *name, const char *value);
/* Adds CORS headers for an allowed origin. Returns true if that answered a preflight. */
bool access_answer_cors(const struct access *access, struct http_request *request);
