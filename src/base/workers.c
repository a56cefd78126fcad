#include "execd/base/workers.h"

#include <event2/event.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <time.h>

#include "execd/base/clock.h"

#define STACK_BYTES (512 * KIB)
#define IDLE_SECONDS 5
#define STOP_SECONDS 1
#define LONG_WORK_MS 100

struct workers {
    pthread_mutex_t lock;
    pthread_cond_t queued, unparked, changed; /* the last only while stopping */
    struct list queue, active, back;
    size_t queue_length, threads, running, excused;
    bool stopping;
    int wake_fd;
    struct event *wake, *review;
};

static struct timespec seconds_from_now(int seconds)
{
    struct timespec at;

    (void)clock_gettime(CLOCK_MONOTONIC, &at);
    at.tv_sec += seconds;
    return at;
}

static void set_excused(struct workers *workers, struct work *work, bool excused)
{
    workers->excused = workers->excused - work->excused + excused;
    work->excused = excused;
}

/* Gives up the lock meanwhile, or the loop would wake only to wait for it. */
static void hand_back(struct workers *workers, struct work *work)
{
    bool first = list_empty(&workers->back);

    list_append(&workers->back, &work->node);
    if (workers->stopping) {
        (void)pthread_cond_signal(&workers->changed);
    } else if (first) {
        (void)pthread_mutex_unlock(&workers->lock);
        (void)eventfd_write(workers->wake_fd, 1);
        (void)pthread_mutex_lock(&workers->lock);
    }
}

/* Returns NULL when the thread is to end. */
static struct work *take(struct workers *workers)
{
    while (list_empty(&workers->queue)) {
        struct timespec until = seconds_from_now(IDLE_SECONDS);
        if (workers->stopping)
            return NULL;
        /* The last stays, so that files can be reached when a workload has taken every pid. */
        if (workers->threads == 1)
            (void)pthread_cond_wait(&workers->queued, &workers->lock);
        else if (pthread_cond_timedwait(&workers->queued, &workers->lock, &until) == ETIMEDOUT &&
                 workers->threads - workers->running > 1 && list_empty(&workers->queue))
            return NULL;
    }
    struct work *work = container_of(workers->queue.next, struct work, node);
    list_append(&workers->active, &work->node);
    work->began_ms = clock_now_ms();
    workers->queue_length--;
    workers->running++;
    work->state = WORK_RUNNING;
    return work;
}

static void *serve(void *arg)
{
    struct workers *workers = arg;

    (void)pthread_mutex_lock(&workers->lock);
    for (struct work *work; (work = take(workers));) {
        (void)pthread_mutex_unlock(&workers->lock);
        work->run(work);
        (void)pthread_mutex_lock(&workers->lock);
        workers->running--;
        set_excused(workers, work, false);
        work->state = WORK_IDLE;
        hand_back(workers, work);
    }
    workers->threads--;
    (void)pthread_cond_signal(&workers->changed);
    (void)pthread_mutex_unlock(&workers->lock);
    return NULL;
}

/*
 * Starts a thread if work is waiting for one and there may be more. Returns an errno. Only on the
 * loop: a thread inherits the user of the one that starts it.
 */
static int grow(struct workers *workers)
{
    pthread_attr_t attributes;
    sigset_t all, before;
    pthread_t thread;

    if (workers->running + workers->queue_length <= workers->threads)
        return 0;
    if (!evtimer_pending(workers->review, NULL))
        timer_after(workers->review, LONG_WORK_MS);
    if (workers->threads - workers->excused >= WORKERS_BUSY || workers->threads == WORKERS_MAX)
        return 0;
    (void)pthread_attr_init(&attributes);
    (void)pthread_attr_setstacksize(&attributes, STACK_BYTES);
    (void)pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    (void)sigfillset(&all);
    (void)pthread_sigmask(SIG_SETMASK, &all, &before);
    int errnum = pthread_create(&thread, &attributes, serve, workers);
    (void)pthread_sigmask(SIG_SETMASK, &before, NULL);
    (void)pthread_attr_destroy(&attributes);
    workers->threads += !errnum;
    return errnum;
}

int workers_submit(struct workers *workers, struct work *work, struct error *err)
{
    pthread_cond_t *wake = &workers->queued;
    int errnum = 0;

    (void)pthread_mutex_lock(&workers->lock);
    if (work->state == WORK_PARKED) {
        work->state = WORK_RUNNING;
        wake = &workers->unparked;
    } else {
        workers->queue_length++;
        errnum = grow(workers);
        if (workers->threads) {
            errnum = 0;
            work->state = WORK_QUEUED;
            list_init(&work->node);
            list_append(&workers->queue, &work->node);
        } else {
            workers->queue_length--;
        }
    }
    (void)pthread_mutex_unlock(&workers->lock);
    (void)(wake == &workers->queued ? pthread_cond_signal(wake) : pthread_cond_broadcast(wake));
    return errnum ? error_errno(err, errnum, "start a worker thread") : 0;
}

bool workers_withdraw(struct workers *workers, struct work *work)
{
    (void)pthread_mutex_lock(&workers->lock);
    bool queued = work->state == WORK_QUEUED;
    if (queued) {
        list_remove(&work->node);
        workers->queue_length--;
        work->state = WORK_IDLE;
    }
    (void)pthread_mutex_unlock(&workers->lock);
    return queued;
}

/* Only while work waits for a thread. */
static void on_review(int fd, short what, void *arg)
{
    struct workers *workers = arg;
    size_t before;
    (void)fd;
    (void)what;

    (void)pthread_mutex_lock(&workers->lock);
    list_each (node, &workers->active) {
        struct work *work = container_of(node, struct work, node);
        if (clock_now_ms() - work->began_ms >= LONG_WORK_MS)
            set_excused(workers, work, true);
    }
    do {
        before = workers->threads;
        (void)grow(workers);
    } while (workers->threads > before);
    (void)pthread_mutex_unlock(&workers->lock);
}

void workers_park(struct workers *workers, struct work *work)
{
    (void)pthread_mutex_lock(&workers->lock);
    work->state = WORK_PARKED;
    set_excused(workers, work, true);
    hand_back(workers, work);
    while (work->state == WORK_PARKED)
        (void)pthread_cond_wait(&workers->unparked, &workers->lock);
    (void)pthread_mutex_unlock(&workers->lock);
}

/* With the lock, which it gives up for each call. Only what is back now: on_back may submit. */
static void deliver(struct workers *workers)
{
    struct list back;

    list_init(&back);
    list_each (node, &workers->back)
        list_append(&back, node);
    /* Some of it may have parked. */
    (void)grow(workers);
    (void)pthread_mutex_unlock(&workers->lock);
    list_each (node, &back) {
        struct work *work = container_of(node, struct work, node);
        list_remove(node);
        work->on_back(work);
    }
    (void)pthread_mutex_lock(&workers->lock);
}

static void on_wake(int fd, short what, void *arg)
{
    struct workers *workers = arg;
    eventfd_t count;
    (void)what;

    (void)eventfd_read(fd, &count);
    (void)pthread_mutex_lock(&workers->lock);
    deliver(workers);
    (void)pthread_mutex_unlock(&workers->lock);
}

struct workers *workers_new(struct event_base *base)
{
    struct workers *workers = calloc(1, sizeof *workers);
    pthread_condattr_t monotonic;

    if (!workers)
        return NULL;
#ifdef M_ARENA_MAX
    /* glibc would give each thread a heap of its own, and each would keep its peak. */
    (void)mallopt(M_ARENA_MAX, 1);
#endif
    (void)pthread_mutex_init(&workers->lock, NULL);
    (void)pthread_condattr_init(&monotonic);
    (void)pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    (void)pthread_cond_init(&workers->queued, &monotonic);
    (void)pthread_cond_init(&workers->unparked, &monotonic);
    (void)pthread_cond_init(&workers->changed, &monotonic);
    (void)pthread_condattr_destroy(&monotonic);
    list_init(&workers->queue);
    list_init(&workers->active);
    list_init(&workers->back);
    workers->review = evtimer_new(base, on_review, workers);
    workers->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (workers->wake_fd >= 0)
        workers->wake = event_new(base, workers->wake_fd, EV_READ | EV_PERSIST, on_wake, workers);
    if (!workers->review || !workers->wake || event_add(workers->wake, NULL) < 0) {
        (void)workers_free(workers);
        return NULL;
    }
    return workers;
}

bool workers_free(struct workers *workers)
{
    struct timespec until = seconds_from_now(STOP_SECONDS);

    if (!workers)
        return true;
    (void)pthread_mutex_lock(&workers->lock);
    workers->stopping = true;
    (void)pthread_cond_broadcast(&workers->queued);
    for (int waited = 0; !waited && (workers->threads || !list_empty(&workers->back));) {
        if (list_empty(&workers->back))
            waited = pthread_cond_timedwait(&workers->changed, &workers->lock, &until);
        else
            deliver(workers);
    }
    bool gone = !workers->threads;
    (void)pthread_mutex_unlock(&workers->lock);
    event_drop(&workers->wake);
    event_drop(&workers->review);
    if (gone) {
        close_fd(&workers->wake_fd);
        free(workers);
    }
    return gone;
}
