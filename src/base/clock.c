#include "execd/base/clock.h"

#include <event2/event.h>
#include <stdio.h>
#include <time.h>

static uint64_t read_ms(clockid_t clock)
{
    struct timespec now;

    (void)clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

uint64_t clock_now_ms(void)
{
    return read_ms(CLOCK_MONOTONIC);
}

uint64_t clock_unix_ms(void)
{
    return read_ms(CLOCK_REALTIME);
}

void clock_format(uint64_t unix_ms, char text[CLOCK_TEXT_SIZE])
{
    time_t seconds = (time_t)(unix_ms / 1000);
    struct tm parts = {0};

    (void)gmtime_r(&seconds, &parts);
    size_t len = strftime(text, CLOCK_TEXT_SIZE, "%Y-%m-%dT%H:%M:%S", &parts);
    (void)snprintf(text + len, CLOCK_TEXT_SIZE - len, ".%03uZ", (unsigned)(unix_ms % 1000));
}

void timer_after(struct event *event, uint64_t delay_ms)
{
    struct timeval delay = {(time_t)(delay_ms / 1000), (suseconds_t)(delay_ms % 1000 * 1000)};

    (void)event_add(event, &delay);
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
