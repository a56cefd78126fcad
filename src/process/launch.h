/* All that a keeper needs to start a command, carried to it in a memfd. */
#pragma once

#include <sys/resource.h>

#include "execd/base/arena.h"
#include "execd/confine/cage.h"
#include "execd/process/session.h"
#include "wire.h"
#include "workdir.h"

struct launch {
    struct strings argv, base_env, env;
    const char *command, *cwd; /* each may be NULL */
    const char
        *bare_command; /* in a session: to run without `eval`, so that it can replace the shell */
    int state_fd;      /* for a session's shell to write to, or -1 */
    struct launch_options {
        struct rlimit open_files;
        uint64_t mark; /* see tree.h; or 0 */
        struct terminal_size terminal;
        enum cwd_rule cwd_rule;
        enum shell shell;
        bool in_session; /* `command` is then what shell_state_script has made */
        bool bare_env;   /* nothing of the daemon's or the account's */
        bool wants_stdin, merge_stderr, hang_up;
        bool keep_account_env;
        bool absolute_path_only;
        bool trial; /* do all but run a program */
    } options;
    struct cage_spec cage;
    void *mapping; /* after launch_decode */
    size_t mapping_bytes;
};

/* Returns the memfd. */
int launch_encode(const struct launch *launch, struct error *err);
/* That memfd, and the launch's descriptors, which travel beside it. */
void launch_list_fds(const struct launch *launch, int encoded, int fds[START_FD_COUNT]);
/* The strings point into a mapping that lasts until launch_done. `argv` ends in NULL. */
int launch_decode(struct arena *arena, const int fds[START_FD_COUNT], struct launch *launch,
                  struct error *err);
void launch_done(struct launch *launch);
