/* The routes that describe the daemon. They need no token. */
#include "execd/api/v1/v1.h"
#include "internal.h"

/* The assembler reads the file, so the build needs no generator. */
#define EMBED(name, file)                                                                          \
    __asm__(".pushsection .rodata\n" #name "_start:\n"                                             \
            ".incbin \"" SOURCE_DIR "/src/api/v1/" file "\"\n" #name "_end:\n"                     \
            ".popsection\n");                                                                      \
    __attribute__((visibility("hidden"))) extern const char name##_start[], name##_end[]

EMBED(crib, "crib.txt");
EMBED(openapi, "openapi.json");

static struct bytes between(const char *start, const char *end)
{
    return (struct bytes){start, (uintptr_t)end - (uintptr_t)start};
}

struct bytes v1_openapi(void)
{
    return between(openapi_start, openapi_end);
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
    return reply(call, "text/plain; charset=utf-8", between(crib_start, crib_end));
}

static int handle_openapi(struct call *call, const void *args, struct error *err)
{
    (void)args;
    (void)err;
    return reply(call, "application/json", v1_openapi());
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
const struct route route_ping = {"GET", "/ping", .handle = handle_ping, .open = true};
