/* Starts a command. Runs in the keeper, which has one thread and all signals blocked. */
#pragma once

#include "execd/process/record.h"

/*
 * Returns the leader's pid once it has executed its program, or -1. By then the daemon has its
 * pipes. A child that failed has been reaped.
 */
pid_t spawn_command(int launch_fd, struct spawn_failure *failure);
