/*
 * The recent history of the sandbox, for every dialect. Any thread may add to it. Never pass it
 * commands, environment values or the contents of files.
 */
#pragma once

#include "execd/base/buf.h"
#include "execd/base/error.h"
#include "execd/base/list.h"

#define JOURNAL_MAX_BYTES MIB
#define JOURNAL_MAX_REFUSALS 64
#define JOURNAL_MAX_TEXT_BYTES KIB

struct event_base;

/* A member of an event: a text, or with none a number. */
struct detail {
    const char *name, *text;
    uint64_t number;
};

/* `type` is a literal. The details end with one that has no name. */
void journal_write(const char *type, bool refusal, const struct detail *details);
#define journal_add(type, ...) journal_write(type, false, (struct detail[]){__VA_ARGS__, {0}})
/* Anyone can cause these, so they push out only each other. */
#define journal_add_refusal(type, ...)                                                             \
    journal_write(type, true, (struct detail[]){__VA_ARGS__, {0}})

/* `members` is JSON, from its first comma on. It runs under the journal's lock; false stops. */
typedef bool journal_read_fn(void *arg, uint64_t seq, const char *type, struct bytes members);
/* Each event after `since` that is still kept. */
void journal_read(uint64_t since, journal_read_fn *take, void *arg);
uint64_t journal_last_seq(void);

struct journal_watch {
    struct list node;
    void (*on_change)(struct journal_watch *watch); /* from the loop; may not unwatch others */
};

int journal_watch(struct event_base *base, struct journal_watch *watch, struct error *err);
/* Also for a zeroed one. */
void journal_unwatch(struct journal_watch *watch);
