#include "execd/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static enum error_code code_of(int errnum)
{
    switch (errnum) {
    case ENOENT:
        return ERROR_NOT_FOUND;
    case EACCES:
    case EPERM:
        return ERROR_FORBIDDEN;
    case EAGAIN:
    case EMFILE:
    case ENFILE:
    case ENOMEM:
        return ERROR_BUSY;
    case ENOSPC:
    case EDQUOT:
        return ERROR_NO_SPACE;
    case ENOSYS:
        return ERROR_UNSUPPORTED;
    default:
        return ERROR_INTERNAL;
    }
}

bool errno_is_fault(int errnum)
{
    enum error_code code = code_of(errnum);

    return code == ERROR_BUSY || code == ERROR_NO_SPACE || errnum == ENOBUFS || errnum == EIO;
}

__attribute__((format(printf, 3, 0))) static void compose(struct error *err, const char *cause,
                                                          const char *format, va_list args)
{
    char context[300];
    char message[sizeof err->message];

    (void)vsnprintf(context, sizeof context, format, args);
    (void)snprintf(message, sizeof message, "%s: %.200s", context, cause);
    memcpy(err->message, message, sizeof message);
}

void error_record(struct error *err, enum error_code code, const char *format, ...)
{
    va_list args;

    err->code = code;
    err->errnum = 0;
    va_start(args, format);
    (void)vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
}

void error_record_errno(struct error *err, int errnum, const char *format, ...)
{
    va_list args;

    err->code = code_of(errnum);
    err->errnum = errnum;
    va_start(args, format);
    compose(err, strerror(errnum), format, args);
    va_end(args);
}

void error_recode(struct error *err, enum error_code code)
{
    if (err->code != ERROR_BUSY)
        err->code = code;
}

void error_prefix(struct error *err, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    compose(err, err->message, format, args);
    va_end(args);
}
