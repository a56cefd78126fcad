#include "execd/base/clock.h"

#include <event2/event.h>
#include <malloc.h>
#include <string.h>

#include "execd/base/util.h"

#define FIRST_SECOND INT64_C(-62135596800)
#define LAST_SECOND INT64_C(253402300799)
/* For three times the timers that the default limits allow. Pages that are not used cost nothing.
 */
#define TABLE_BYTES (256 * KIB)

int64_t clock_ms_of(struct timespec time)
{
    return min_of(max_of(time.tv_sec, FIRST_SECOND), LAST_SECOND) * 1000 + time.tv_nsec / 1000000;
}

static int64_t read_ms(clockid_t clock)
{
    struct timespec now;

    (void)clock_gettime(clock, &now);
    return clock_ms_of(now);
}

uint64_t clock_now_ms(void)
{
    return (uint64_t)read_ms(CLOCK_MONOTONIC);
}

int64_t clock_unix_ms(void)
{
    return read_ms(CLOCK_REALTIME);
}

static void put_digits(char *end, int value)
{
    for (; value; value /= 10)
        *--end = (char)('0' + value % 10);
}

/* Without printf, which would be a tenth of a listing's time. */
void clock_format(int64_t unix_ms, char text[CLOCK_TEXT_SIZE])
{
    int ms = (int)(unix_ms % 1000 + 1000) % 1000;
    time_t seconds = (time_t)((unix_ms - ms) / 1000);
    struct tm parts = {0};

    (void)gmtime_r(&seconds, &parts);
    (void)stpcpy(text, "0000-00-00T00:00:00.000Z");
    put_digits(text + 4, parts.tm_year + 1900);
    put_digits(text + 7, parts.tm_mon + 1);
    put_digits(text + 10, parts.tm_mday);
    put_digits(text + 13, parts.tm_hour);
    put_digits(text + 16, parts.tm_min);
    put_digits(text + 19, parts.tm_sec);
    put_digits(text + 23, ms);
}

static void *grow_table(void *table, size_t size)
{
    return size <= malloc_usable_size(table) ? table : realloc(table, max_of(size, TABLE_BYTES));
}

/* libevent keeps timers in a table that it doubles when one is added, and never shrinks. */
int timers_reserve(struct event *timer)
{
    event_set_mem_functions(malloc, grow_table, free);
    return event_await(timer, 0) < 0 ? -1 : event_del(timer);
}

int event_await(struct event *event, uint64_t timeout_ms)
{
    struct timeval delay = {(time_t)(timeout_ms / 1000), (suseconds_t)(timeout_ms % 1000 * 1000)};

    return event_add(event, &delay);
}

void timer_after(struct event *event, uint64_t delay_ms)
{
    (void)event_await(event, delay_ms);
}

void timer_at(struct event *event, uint64_t deadline_ms)
{
    if (deadline_ms == CLOCK_NEVER) {
        (void)event_del(event);
        return;
    }
    uint64_t now = clock_now_ms();
    timer_after(event, deadline_ms > now ? deadline_ms - now : 0);
}

void event_drop(struct event **event)
{
    if (*event)
        event_free(*event);
    *event = NULL;
}
