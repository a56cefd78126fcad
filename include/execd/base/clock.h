#pragma once

#include <stdint.h>
#include <time.h>

struct event;

#define CLOCK_NEVER UINT64_MAX
#define CLOCK_TEXT_SIZE 40

/* Monotonic: for durations and deadlines. */
uint64_t clock_now_ms(void);
/* Since 1970: for display only. */
int64_t clock_unix_ms(void);
/* RFC 3339 in UTC, with milliseconds. */
void clock_format(int64_t unix_ms, char text[CLOCK_TEXT_SIZE]);
/* A file's time can be anything. This keeps it to the years 1 to 9999, which that format has. */
int64_t clock_ms_of(struct timespec time);

/* Makes room for the loop's timers, so that setting one cannot fail. `timer` is any idle one. */
int timers_reserve(struct event *timer);
/* Adds a descriptor's event with a timeout. Like every event_add of one, this can fail. */
int event_await(struct event *event, uint64_t timeout_ms);
void timer_after(struct event *event, uint64_t delay_ms);
/*
 * The same for a moment of clock_now_ms(); CLOCK_NEVER stops the timer. libevent's clock is coarse
 * and may be a few milliseconds early, so a callback that must not be looks at the time again.
 */
void timer_at(struct event *event, uint64_t deadline_ms);
/* Frees an event that may not exist, and leaves NULL. */
void event_drop(struct event **event);
