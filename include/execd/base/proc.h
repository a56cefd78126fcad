/* Processes as /proc shows them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "execd/base/buf.h"

struct task {
    pid_t pid, parent, group, session;
    char state;         /* as ps shows it: R, S, T, Z, ... */
    bool is_thread;     /* its id names a thread, which a listing of /proc leaves out */
    uint64_t cpu_ticks; /* with those of the children that it has reaped */
    uint64_t start_ticks;
    uint64_t threads, resident_pages;
    uint64_t rss_limit; /* the soft RLIMIT_RSS */
};

/* Whether there is a /proc that shows this pid namespace. */
bool proc_usable(void);
/* The pid that was given out last, or 0. */
pid_t proc_newest_pid(void);
/* As much of /proc/PID/NAME as fits, with a NUL after it. */
bool proc_read(pid_t pid, const char *name, char *text, size_t size);
/* Appends each pid, as a pid_t, in rising order. */
void proc_list(struct buf *pids);
bool proc_task(pid_t pid, struct task *task);
/* Whether the signal is in one of the sets of its status, such as "SigIgn:". */
bool proc_has_signal(pid_t pid, const char *set, int signal);
