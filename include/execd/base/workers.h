/*
 * Threads for work that may block. They start on demand and, all but one, end when idle. Work
 * touches only itself; from workers_submit until its on_back, the loop leaves it alone.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "execd/base/error.h"
#include "execd/base/list.h"

/* Threads that are parked, or in one long call, as on a dead mount, are extra. */
#define WORKERS_BUSY 16
#define WORKERS_MAX 128

struct event_base;
struct workers;

/* Starts zeroed but for the two functions. */
struct work {
    void (*run)(struct work *work);     /* on a worker */
    void (*on_back)(struct work *work); /* on the loop, after `run` has returned or parked */
    atomic_bool cancelled;              /* only tells the work, which comes back as always */

    /* Private. */
    struct list node;
    enum {
        WORK_IDLE,
        WORK_QUEUED,
        WORK_RUNNING,
        WORK_PARKED
    } state;
    uint64_t began_ms;
    bool excused;
};

struct workers *workers_new(struct event_base *base);
/*
 * Waits a moment for the work that is out, and calls on_back for it. False if some hangs: then
 * nothing that it may touch can be freed.
 */
bool workers_free(struct workers *workers);

/* Fails only while there has never been a thread, and none can be started. Wakes parked work. */
int workers_submit(struct workers *workers, struct work *work, struct error *err);
/* Takes back work that no thread has begun, and returns whether it did. No on_back follows. */
bool workers_withdraw(struct workers *workers, struct work *work);

/* From `run`, for code that cannot return halfway: goes back to the loop until the next submit. */
void workers_park(struct workers *workers, struct work *work);
