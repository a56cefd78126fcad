/* A command's directory. These run between fork and exec, and return -1 with errno set. */
#pragma once

enum cwd_rule {
    CWD_EXISTS,
    CWD_MAKE,        /* with its parents, if need be */
    CWD_MAY_BE_GONE, /* a session's: the run then starts in a removed one, as in a terminal */
};

/* Before the confinement is locked. */
int workdir_enter(const char *path, enum cwd_rule rule);
/* After it, since making one is a write like any other. */
int workdir_make(const char *path, enum cwd_rule rule);
