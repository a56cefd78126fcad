/*
 * One request and its reply. The connection owns it.
 *
 * Whoever answers later than the call that delivered the request attaches a handler. The request
 * then stays valid until on_release, which is the one place to free the handler's state. No
 * function here calls a handler back: all callbacks come from the loop. Once the reply has ended
 * or the peer has left, writes do nothing.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "execd/base/buf.h"
#include "execd/base/error.h"
#include "execd/http/headers.h"

struct http_request;

struct http_handler {
    /* Takes a part of the body and returns how much. After less than all: http_resume_body. */
    size_t (*on_body)(void *arg, const char *data, size_t len);
    void (*on_body_end)(void *arg);
    /* After http_want_writable, or when a write that did not fit has gone out. */
    void (*on_writable)(void *arg);
    /* Exactly once. `answered` is false if the exchange broke off before http_end. */
    void (*on_release)(void *arg, bool answered);
    bool body_may_rest; /* otherwise a body that stalls is refused, like one that is collected */
};

/* Empty strings in a request that was refused before its head was read. */
const char *http_method(const struct http_request *request);
const char *http_path(const struct http_request *request);  /* still percent-encoded */
const char *http_query(const struct http_request *request); /* without the '?' */
bool http_has_query(const struct http_request *request);
struct headers http_headers(const struct http_request *request);
/* The first header of that name, or NULL. */
const char *http_header(const struct http_request *request, const char *name);
/* The host that the client asked for, or NULL from an HTTP/1.0 client that named none. */
const char *http_host(const struct http_request *request);
/* The client's address as text, or NULL on a Unix socket. */
const char *http_peer(const struct http_request *request);
/* Drops the first bytes of the path. */
void http_skip_path(struct http_request *request, size_t len);
/* Whether the head announces a body, and its length: HTTP_CHUNKED if it does not say. */
#define HTTP_CHUNKED UINT64_MAX
bool http_has_body(const struct http_request *request, uint64_t *length);
bool http_from_loopback(const struct http_request *request);

/* Without on_body, the body is discarded. With it, a client that expects 100 Continue gets it. */
void http_attach(struct http_request *request, const struct http_handler *handler, void *arg);
/* Whether the client waits for 100 Continue, with a body that is larger than this or has no length.
 */
bool http_asks_before_sending(const struct http_request *request, uint64_t bytes);
/* Before http_attach: holds back the body, and the 100 Continue, until http_resume_body. */
void http_pause_body(struct http_request *request);
void http_resume_body(struct http_request *request);
/* Reads the whole body, within the server's limits. It is writable, and gone after `done`. */
typedef void http_body_fn(void *arg, struct http_request *request, char *body, size_t len);
void http_collect_body(struct http_request *request, http_body_fn *done, void *arg);

/* Counts what the handler holds for the request, now `bytes`, against the server's budget. */
int http_charge(struct http_request *request, size_t bytes, struct error *err);

/* Before the first write. Control characters in the value become spaces. */
void http_add_header(struct http_request *request, const char *name, const char *value);
void http_add_number(struct http_request *request, const char *name, uint64_t value);
/* Nothing is sent until the first write. `content_type` may be NULL. */
void http_start(struct http_request *request, int status, const char *content_type);
/* Forgets the headers that have been added. */
void http_clear_headers(struct http_request *request);
/* Sends a 1xx, with lines made by header_write, to a client that knows of them. */
void http_inform(struct http_request *request, int status, const char *reason,
                 const struct buf *headers);
/* In place of http_start, for another server's reply, which brings its own Date. Borrows `reason`
 * until the first write. */
void http_start_relayed(struct http_request *request, int status, const char *reason);
/* Before the first write: the parts will add up to this, and go out with no chunks around them. */
void http_set_length(struct http_request *request, uint64_t length);
/*
 * For a reply with a length, once it is committed and writable: a descriptor of the caller's own,
 * on which it may send the rest itself. It does not block. Returns -1 with errno set.
 */
int http_lend_socket(struct http_request *request);
/* Sends a part of a chunked reply; an empty one sends just the head. Check http_writable first. */
void http_write(struct http_request *request, const struct buf *part);
/* Sends the last part, or NULL. If it is the only one, the reply has a Content-Length. */
void http_end(struct http_request *request, const struct buf *part);
/* Closes the connection without the final chunk, so the client can tell that the reply is cut. */
void http_abort(struct http_request *request);

/* Whether it is an HTTP/1.1 request with no body that names `Connection: Upgrade`. */
bool http_may_upgrade(const struct http_request *request);
/*
 * Sends 101. From then on all that the client sends is the body, which ends when the client closes
 * its side, and parts go out as they are.
 */
void http_upgrade(struct http_request *request, const char *protocol);
/* Has the kernel queue little, so that what is written next is not seconds behind the rest. */
void http_shorten_queue(struct http_request *request);

/* Drops every connection but this one. */
void http_close_others(struct http_request *request);
/* Whether the server is stopping. Each handler gets an on_writable when that begins. */
bool http_draining(const struct http_request *request);
/* Whether the reply has not ended and the peer is still there. */
bool http_open(const struct http_request *request);
/* Whether it is open and the kernel has taken all that was written: the back-pressure signal. */
bool http_writable(const struct http_request *request);
/* Asks for on_writable on a later turn of the loop: the way to do long work in slices. */
void http_want_writable(struct http_request *request);
/* Whether the head has been written, so that the status can no longer change. */
bool http_committed(const struct http_request *request);
