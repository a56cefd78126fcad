/*
 * The daemon's side of its keepers: starts them, talks to them and reaps them. A keeper whose tree
 * is empty is used again, which spares most commands the cost of starting one.
 */
#pragma once

#include "wire.h"

struct event_base;
struct keeper_link;
struct keeper_pool;

/* May take descriptors out of `fds`, and may release the link. */
typedef void keeper_report_fn(void *arg, const struct report *report, int fds[PIPE_COUNT]);
/* A child that was no keeper has been reaped: an orphan that fell to the daemon. */
typedef void keeper_orphan_fn(void *arg, pid_t pid, int status);

/* Makes the daemon a subreaper, and is the one place where it waits for children. */
struct keeper_pool *keeper_pool_new(struct event_base *base, keeper_orphan_fn *on_orphan,
                                    void *arg);
/* Whether orphans cannot be told apart by where they fall, so that trees need marks. */
bool keeper_pool_needs_marks(const struct keeper_pool *pool);
/* The daemon has a child that is no keeper, whose orphans will fall to it too. */
void keeper_pool_share_orphans(struct keeper_pool *pool);
void keeper_pool_free(struct keeper_pool *pool);
/* Dismisses the idle keepers, and returns whether all keepers have been reaped. */
bool keeper_pool_wind_down(struct keeper_pool *pool);

/* Hands the launch to a keeper. The pool owns the link; the caller uses it until it releases it. */
int keeper_link_start(struct keeper_pool *pool, const int fds[START_FD_COUNT],
                      keeper_report_fn *on_report, void *arg, struct keeper_link **started,
                      struct error *err);
int keeper_link_send(struct keeper_link *link, struct order order, struct error *err);
/* After the last report: the one that says failed, empty or lost. */
void keeper_link_release(struct keeper_link *link);
pid_t keeper_link_pid(const struct keeper_link *link);
/* Whether its command has stopped it at some time. The pool continues it, but may lose the race. */
bool keeper_link_was_stopped(const struct keeper_link *link);
/* Kills the keeper. REPORT_LOST follows. */
void keeper_link_abandon(struct keeper_link *link);
