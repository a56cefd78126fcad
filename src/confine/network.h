#pragma once

/*
 * Moves the caller into a new network namespace that has only its own localhost.
 * Async-signal-safe; returns -1 with errno set.
 */
int network_isolate(void);
