#include "websocket_key.h"

#include <sha1.h>
#include <string.h>

#include "execd/base/codec.h"

const char *websocket_key_answer(const char *key, struct buf *out)
{
    static const char suffix[] = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
    uint8_t digest[SHA1_DIGEST_LENGTH];
    SHA1_CTX hash;

    SHA1Init(&hash);
    SHA1Update(&hash, (const uint8_t *)key, strlen(key));
    SHA1Update(&hash, (const uint8_t *)suffix, sizeof suffix - 1);
    SHA1Final(digest, &hash);
    base64_encode(out, (const char *)digest, sizeof digest);
    return buf_string(out);
}
