/* What to run. Every dialect fills one of these; the supervisor copies what it keeps. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "execd/base/error.h"
#include "execd/base/util.h"
#include "execd/confine/confinement.h"

#define PROCESS_ID_MAX 64
#define PROCESS_DEFAULT_GRACE_MS 1000
#define SPEC_DIGEST_BYTES 32

/* No rows: no terminal. */
struct terminal_size {
    uint64_t rows, cols;
};

#define TERMINAL_ROWS 24
#define TERMINAL_COLS 80

struct process_spec {
    const char *id; /* NULL: the supervisor makes one */
    struct strings argv;
    const char *command;
    const char *cwd;
    struct strings env; /* "NAME=value", over the daemon's */
    const char *user;
    struct bytes input;
    bool stdin_open;
    struct terminal_size pty;
    const char *session;                  /* its user and confinement are then the session's */
    uint64_t timeout_ms, idle_timeout_ms; /* 0: none */
    uint64_t kill_grace_ms;
    struct confinement_request confinement;

    bool takes_turn; /* in its session's queue, and saves the state; else it gets a copy */
    bool keeps_cwd;  /* its session stays in `cwd` afterwards */
    bool make_cwd;
    bool merge_stderr;       /* into stdout */
    bool hang_up;            /* a kill begins with SIGHUP */
    bool hard_timeout;       /* a timeout gives no grace */
    bool keep_account_env;   /* `user` leaves HOME, USER and LOGNAME alone */
    bool absolute_path_only; /* relative entries of PATH are not searched */
    bool keep_failure;       /* a process that cannot start stays, as PROCESS_FAILED */
    const void *tag;         /* the dialect's own mark; the core only stores it */
};

int process_spec_check(const struct process_spec *spec, struct error *err);
/* Equal for specs that ask for the same thing, whatever the order of their variables. */
int process_spec_digest(const struct process_spec *spec, uint8_t digest[SPEC_DIGEST_BYTES],
                        struct error *err);
/* The size of what the supervisor would keep. */
size_t process_spec_bytes(const struct process_spec *spec);
