/* The routes that describe the daemon. They need no token. */
#include <endian.h>
#include <string.h>
#include <zlib.h>

#include "execd/api/v1/v1.h"
#include "execd/base/embed.h"
#include "internal.h"

EMBED(crib, SOURCE_DIR "/src/api/v1/crib.txt")
/* As text it would be a tenth of the binary. */
EMBED(packed_openapi, "openapi.json.gz")

int v1_openapi(struct buf *out, struct error *err)
{
    struct bytes packed = packed_openapi();
    uint32_t size;

    /* gzip ends with it. */
    memcpy(&size, packed.data + packed.len - sizeof size, sizeof size);
    z_stream stream = {.next_in = (Bytef *)packed.data,
                       .avail_in = (uInt)packed.len,
                       .next_out = (Bytef *)buf_reserve(out, le32toh(size)),
                       .avail_out = le32toh(size)};
    bool whole = stream.next_out && inflateInit2(&stream, 16 + MAX_WBITS) == Z_OK &&
                 inflate(&stream, Z_FINISH) == Z_STREAM_END;
    out->len += stream.total_out;
    (void)inflateEnd(&stream);
    return whole ? 0 : error_no_memory(err);
}

static int reply(struct call *call, const char *content_type, struct bytes body)
{
    http_start(call->request, 200, content_type);
    http_end(call->request, &(struct buf){.data = (char *)body.data, .len = body.len});
    return 0;
}

static int handle_crib(struct call *call, const void *args, struct error *err)
{
    (void)args;
    (void)err;
    return reply(call, "text/plain; charset=utf-8", crib());
}

static int handle_openapi(struct call *call, const void *args, struct error *err)
{
    struct buf *out = call_buffer(call);
    (void)args;

    if (v1_openapi(out, err) < 0)
        return -1;
    return reply(call, "application/json", (struct bytes){out->data, out->len});
}

static int handle_ping(struct call *call, const void *args, struct error *err)
{
    (void)args;
    (void)err;
    call_reply_empty(call, 200);
    return 0;
}

const struct route route_crib = {"GET", "/", .handle = handle_crib, .open = true};
const struct route route_openapi = {"GET", "/v1/openapi.json", .handle = handle_openapi,
                                    .open = true};
const struct route route_ping = {"GET", "/ping", .handle = handle_ping, .open = true,
                                 .quiet = true};
