/* The order in which the kernel's out-of-memory killer takes its victims. */
#pragma once

/*
 * How much sooner than the daemon something is killed, in thousandths of the memory. The --init
 * command takes the sandbox with it, so it goes only if it is nine tenths of it larger than any
 * command.
 */
#define OOM_RAISE_INIT 100
#define OOM_RAISE_COMMAND 1000

/* The caller's oom_score_adj, which its children inherit. Each call fails quietly without /proc. */
struct oom_score {
    int fd;
    int original;
};

/* Only root can do this while it is not dumpable. */
void oom_score_open(struct oom_score *score);
/* Above the original; 0 restores that. */
void oom_score_raise(const struct oom_score *score, int raise);
int oom_score_read(const struct oom_score *score);
