/* The one error convention: fill the caller's struct error and return -1. */
#pragma once

#include <stdbool.h>

enum error_code {
    ERROR_INTERNAL,
    ERROR_INVALID_ARGUMENT,
    ERROR_UNAUTHORIZED,
    ERROR_FORBIDDEN,
    ERROR_NOT_FOUND,
    ERROR_METHOD_NOT_ALLOWED,
    ERROR_TIMEOUT,
    ERROR_CONFLICT,
    ERROR_PRECONDITION_FAILED,
    ERROR_TOO_LARGE,
    ERROR_RANGE_NOT_SATISFIABLE,
    ERROR_SPAWN_FAILED,
    ERROR_BUSY,
    ERROR_UNSUPPORTED,
    ERROR_BAD_GATEWAY,
    ERROR_UNAVAILABLE,
    ERROR_NO_SPACE,
};

struct error {
    enum error_code code;
    int errnum; /* 0 when no system call is behind it */
    char message[512];
};

__attribute__((format(printf, 3, 4))) void error_record(struct error *err, enum error_code code,
                                                        const char *format, ...);
__attribute__((format(printf, 3, 4))) void error_record_errno(struct error *err, int errnum,
                                                              const char *format, ...);
__attribute__((format(printf, 2, 3))) void error_prefix(struct error *err, const char *format, ...);

/* Changes the code, unless it is ERROR_BUSY: a shortage may pass, and the caller should try again.
 */
void error_recode(struct error *err, enum error_code code);

/*
 * Whether a call has failed for a shortage or a bad disk, and so says nothing about what exists or
 * is allowed. What is done "where possible" must not pass over these.
 */
bool errno_is_fault(int errnum);

/* Inline, so that compilers and analysers see the -1 in each caller. */
static inline int error_failure(void)
{
    return -1;
}

#define error_set(...) (error_record(__VA_ARGS__), error_failure())
#define error_invalid(err, ...) error_set(err, ERROR_INVALID_ARGUMENT, __VA_ARGS__)
#define error_no_memory(err) error_set(err, ERROR_BUSY, "out of memory")
/* "context: cause", with the code derived from errnum. A long context never hides the cause. */
#define error_errno(...) (error_record_errno(__VA_ARGS__), error_failure())
/* Puts "context: " before the message. */
#define error_wrap(...) (error_prefix(__VA_ARGS__), error_failure())
