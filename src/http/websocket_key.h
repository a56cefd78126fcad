/* The proof, in a WebSocket handshake, that the server has understood it. */
#pragma once

#include "execd/base/buf.h"

#define WEBSOCKET_KEY_BYTES 16
#define WEBSOCKET_VERSION "13"

/* The value of Sec-WebSocket-Accept, made in `out`; NULL for want of memory. */
const char *websocket_key_answer(const char *key, struct buf *out);
