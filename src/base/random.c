#include "execd/base/random.h"

#include <errno.h>
#include <sys/random.h>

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
