/* Flags and their EXECD_* variables. */
#pragma once

#include "execd/api/access.h"
#include "execd/base/arena.h"
#include "execd/http/server.h"
#include "execd/process/supervisor.h"

enum cgroup_use {
    CGROUPS_AUTO,
    CGROUPS_OFF,
};

struct options {
    struct arena arena;
    bool help, version, check;
    uint64_t port;
    struct strings listen;
    char *token_text; /* in argv or the environment, until secrets_take has wiped it */
    const char *token_file;
    bool allow_unauthenticated;
    struct strings origins;
    const char *state_dir;
    uint64_t line_endings;
    const char *jupyter_host;
    char *jupyter_token; /* secrets_take moves it to the arena */
    uint64_t log_level;
    const char *log_file;
    bool sse_legacy_compat, runtime_init, init_auth;
    const char *isolation_config;
    const char *policy;
    uint64_t cgroups;
    bool init;
    char **command; /* what follows "--", ending in NULL; or NULL */
    struct http_limits http;
    struct supervisor_limits supervisor;
};

/* A flag beats its variable. Needs options_done, also after a failure. */
int options_parse(struct options *options, int argc, char **argv, struct error *err);
void options_print_help(void);
void options_done(struct options *options);
