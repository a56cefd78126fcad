/* Starts a command. Runs in the keeper, which has one thread and all signals blocked. */
#pragma once

#include "guard.h"
#include "launch.h"

struct spawned {
    pid_t leader;
    struct launch_options options;
    struct enforced enforced;
};

/*
 * `fds` came with ORDER_START. Returns once the leader has executed its program; by then the daemon
 * has its pipes. A child that failed has been reaped. The guard needs guard_end in either case.
 */
int spawn_command(const int fds[START_FD_COUNT], struct guard *guard, struct spawned *spawned,
                  struct spawn_failure *failure);
