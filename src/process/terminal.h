/* Pseudo-terminals. The keeper opens one, and the daemon keeps both of its ends. */
#pragma once

#include "execd/process/spec.h"

#define TERMINAL_TYPE "TERM=xterm-256color"
/* Without a UTF-8 locale, line editors mangle what is typed. */
#define TERMINAL_LOCALE "LANG=C.UTF-8"

/* The program's end belongs to the caller's effective user. Errors have their final code. */
int terminal_open(struct terminal_size size, int *master, int *slave, struct error *err);
/* The kernel tells the foreground group. Returns -1 with errno set. */
int terminal_resize(int master, struct terminal_size size);
/* 0 if that is not known. */
pid_t terminal_foreground(int master);
/* What to type so that a reader sees the end of file, after input that ended in `last`. */
size_t terminal_end_keys(int slave, char last, char keys[2]);
