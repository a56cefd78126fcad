/*
 * The messages between the daemon and a keeper, over a SOCK_SEQPACKET pair.
 *
 * ORDER_START is answered by REPORT_FORKED and REPORT_STARTED, or ends in REPORT_FAILED. Then come
 * REPORT_EXITED and, unless that said `empty`, REPORT_EMPTY. After those the keeper is idle: it
 * ignores orders that were meant for the tree it had, and waits for the next ORDER_START.
 */
#pragma once

#include "execd/process/record.h"

#define KEEPER_SOCKET_FD 3

/* The daemon's ends of a command's pipes, in the order they are sent. Of a terminal they are the
 * master, the slave, and the master again. */
enum pipe_end {
    PIPE_STDOUT,
    PIPE_STDERR,
    PIPE_STDIN, /* only if it was asked for */
    PIPE_COUNT,
};

/* What comes with ORDER_START: the launch, and after it those that launch_list_fds adds. */
#define START_LAUNCH 0
#define START_FD_COUNT 3

/* Why a keeper has begun a kill by itself. */
enum breach {
    BREACH_NONE,
    BREACH_MEMORY,
    BREACH_PIDS,
    BREACH_SANDBOX_MEMORY, /* the kernel has killed a member, within the tree's own limit */
};

struct order {
    enum order_type {
        ORDER_START,
        /* Each of these is answered by REPORT_DONE. */
        ORDER_KILL,
        ORDER_SIGNAL,
        ORDER_MEASURE,
        ORDER_PAUSE,
        ORDER_RESUME,
    } type;
    int signal;
    pid_t group; /* to get that signal; 0: the leader's */
    uint64_t grace_ms;
    bool group_only; /* the daemon kills the rest of the tree itself */
};

struct report {
    enum report_type {
        REPORT_FORKED, /* with the pipes */
        REPORT_STARTED,
        REPORT_FAILED,
        REPORT_EXITED,
        REPORT_EMPTY,
        REPORT_DONE,
        REPORT_BREACH,
        REPORT_LOST, /* never sent: the daemon makes it up when the keeper has died */
    } type;
    pid_t pid;
    int status;           /* from wait */
    bool empty;           /* the tree is, too */
    bool spent;           /* the keeper must not serve again */
    bool group_signalled; /* the leader's group has had a kill's SIGTERM */
    bool killed;          /* a kill had begun before the leader ended */
    bool paused;          /* in every report */
    int errnum;           /* of a signal or a pause */
    enum breach breach;
    struct enforced enforced;
    uint64_t touched_bytes; /* by the members reaped so far, going by their page faults */
    struct process_usage usage;
    struct spawn_failure failure;
};

/* Async-signal-safe. Sends each descriptor up to the first -1. Returns -1 with errno set. */
int wire_send(int socket, const void *message, size_t size, const int *fds, size_t count);
/* Returns 1, 0 at the end, or -1 with errno set. Slots without a descriptor get -1. */
int wire_receive(int socket, void *message, size_t size, int fds[PIPE_COUNT]);
void wire_close_fds(int fds[PIPE_COUNT]);
