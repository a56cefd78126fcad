#include "execd/base/random.h"

#include <errno.h>
#include <sha2.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>

#ifndef GRND_INSECURE
#define GRND_INSECURE 4
#endif

int random_fill(void *bytes, size_t len, struct error *err)
{
    /* A fresh VM may have no entropy yet, and waiting for it would stop the loop. */
    if (getrandom(bytes, len, GRND_INSECURE) < 0 && getrandom(bytes, len, 0) < 0)
        return error_errno(err, errno, "get random bytes");
    return 0;
}

static uint8_t pool[SHA256_DIGEST_LENGTH];

static void mix(const void *data, size_t len, uint8_t out[SHA256_DIGEST_LENGTH])
{
    SHA2_CTX context;

    SHA256Init(&context);
    SHA256Update(&context, pool, sizeof pool);
    SHA256Update(&context, data, len);
    SHA256Final(out, &context);
}

void random_stir(const void *data, size_t len)
{
    mix(data, len, pool);
}

int random_id(void *bytes, size_t len, struct error *err)
{
    struct {
        struct timespec times[2];
        uint8_t random[SHA256_DIGEST_LENGTH];
    } fresh = {0};
    uint8_t id[SHA256_DIGEST_LENGTH];

    if (random_fill(fresh.random, sizeof fresh.random, err) < 0)
        return -1;
    (void)clock_gettime(CLOCK_REALTIME, &fresh.times[0]);
    (void)clock_gettime(CLOCK_MONOTONIC, &fresh.times[1]);
    random_stir(&fresh, sizeof fresh);
    mix("id", 2, id);
    memcpy(bytes, id, len);
    return 0;
}
