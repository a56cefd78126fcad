/* The daemon's own log, on stderr. Never pass it tokens, environment values, commands or output. */
#pragma once

#include "execd/base/error.h"

/* Levels are syslog's. `path` is a file to use in place of stderr, or NULL. */
int log_configure(int level, const char *path, struct error *err);

/*
 * One line: the time, the event's name and the details. Control characters are escaped, so no text
 * can forge a line. It never blocks: when stderr is full, lines are counted and the count is
 * logged later.
 */
__attribute__((format(printf, 2, 3))) void log_event(const char *name, const char *format, ...);
/* "execd: message", escaped in the same way: the last words of a failed start. */
void log_fatal(const char *message);
