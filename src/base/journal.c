#include "execd/base/journal.h"

#include <event2/event.h>
#include <pthread.h>
#include <string.h>
#include <sys/eventfd.h>

#include "execd/base/clock.h"
#include "execd/base/json_writer.h"
#include "execd/base/utf8.h"

struct entry {
    struct list node, in_kind;
    uint64_t seq;
    const char *type;
    size_t len;
    char members[];
};

static struct {
    pthread_mutex_t lock;
    struct list all, history, refusals;
    size_t ring_end, refusal_count;
    uint64_t last_seq;
    int wake_fd; /* while anyone watches */
} journal = {PTHREAD_MUTEX_INITIALIZER,
             {&journal.all, &journal.all},
             {&journal.history, &journal.history},
             {&journal.refusals, &journal.refusals},
             .wake_fd = -1};

/*
 * Where the history lives. One allocation for each event would lie scattered among those of a
 * burst, and keep several times its own size from going back to the kernel.
 */
static _Alignas(struct entry) char ring[JOURNAL_MAX_BYTES];

/* The loop's alone. */
static struct list watchers = {&watchers, &watchers};
static struct event *wake;

static void write_members(struct buf *out, const struct detail *details)
{
    buf_add_char(out, ',');
    json_time(out, "at", clock_unix_ms());
    for (; details->name; details++) {
        if (!details->text) {
            json_uint(out, details->name, details->number);
            continue;
        }
        size_t len = strnlen(details->text, JOURNAL_MAX_TEXT_BYTES);
        json_open(out, details->name, '"');
        (void)json_escape(out, details->text,
                          len - (details->text[len] ? utf8_unfinished(details->text, len) : 0));
        json_close(out, '"');
    }
}

static struct entry *oldest(const struct list *kind)
{
    return container_of(kind->next, struct entry, in_kind);
}

static struct entry *unlink_entry(struct entry *entry)
{
    list_remove(&entry->node);
    list_remove(&entry->in_kind);
    return entry;
}

static void drop_history_between(const char *start, const char *end)
{
    for (const char *at; !list_empty(&journal.history) &&
                         (at = (char *)oldest(&journal.history)) >= start && at < end;)
        (void)unlink_entry(oldest(&journal.history));
}

static struct entry *room_in_history(size_t size)
{
    size += -size % _Alignof(struct entry);
    if (size > sizeof ring - journal.ring_end) {
        drop_history_between(ring + journal.ring_end, ring + sizeof ring);
        journal.ring_end = 0;
    }
    char *start = ring + journal.ring_end;
    drop_history_between(start, start + size);
    journal.ring_end += size;
    return (struct entry *)start;
}

static struct entry *room_in_refusals(size_t size)
{
    struct entry *entry = malloc(size);

    if (entry && journal.refusal_count == JOURNAL_MAX_REFUSALS)
        free(unlink_entry(oldest(&journal.refusals)));
    else if (entry)
        journal.refusal_count++;
    return entry;
}

void journal_write(const char *type, bool refusal, const struct detail *details)
{
    scoped_buf struct buf members = {0};

    write_members(&members, details);
    size_t size = sizeof(struct entry) + members.len;
    (void)pthread_mutex_lock(&journal.lock);
    struct entry *entry = members.failed ? NULL
                          : refusal      ? room_in_refusals(size)
                                         : room_in_history(size);
    /* Without memory it still takes its number, so that readers see a gap. */
    journal.last_seq++;
    if (entry) {
        *entry = (struct entry){.seq = journal.last_seq, .type = type, .len = members.len};
        memcpy(entry->members, members.data, members.len);
        list_init(&entry->node);
        list_init(&entry->in_kind);
        list_append(&journal.all, &entry->node);
        list_append(refusal ? &journal.refusals : &journal.history, &entry->in_kind);
    }
    if (journal.wake_fd >= 0)
        (void)eventfd_write(journal.wake_fd, 1);
    (void)pthread_mutex_unlock(&journal.lock);
}

void journal_read(uint64_t since, journal_read_fn *take, void *arg)
{
    (void)pthread_mutex_lock(&journal.lock);
    struct list *node = &journal.all;
    while (node->prev != &journal.all && container_of(node->prev, struct entry, node)->seq > since)
        node = node->prev;
    for (; node != &journal.all; node = node->next) {
        const struct entry *entry = container_of(node, struct entry, node);
        if (!take(arg, entry->seq, entry->type, (struct bytes){entry->members, entry->len}))
            break;
    }
    (void)pthread_mutex_unlock(&journal.lock);
}

uint64_t journal_last_seq(void)
{
    (void)pthread_mutex_lock(&journal.lock);
    uint64_t seq = journal.last_seq;
    (void)pthread_mutex_unlock(&journal.lock);
    return seq;
}

static void on_wake(int fd, short what, void *arg)
{
    eventfd_t count;
    (void)what;
    (void)arg;

    (void)eventfd_read(fd, &count);
    list_each (node, &watchers) {
        struct journal_watch *watch = container_of(node, struct journal_watch, node);
        watch->on_change(watch);
    }
}

static void set_wake_fd(int fd)
{
    (void)pthread_mutex_lock(&journal.lock);
    close_fd(&journal.wake_fd);
    journal.wake_fd = fd;
    (void)pthread_mutex_unlock(&journal.lock);
}

int journal_watch(struct event_base *base, struct journal_watch *watch, struct error *err)
{
    if (!wake) {
        scoped_fd int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
        if (fd < 0)
            return error_errno(err, errno, "follow the events");
        wake = event_new(base, fd, EV_READ | EV_PERSIST, on_wake, NULL);
        if (!wake || event_add(wake, NULL) < 0) {
            event_drop(&wake);
            return error_no_memory(err);
        }
        set_wake_fd(move_fd(&fd));
    }
    list_init(&watch->node);
    list_append(&watchers, &watch->node);
    return 0;
}

void journal_unwatch(struct journal_watch *watch)
{
    if (watch->node.next)
        list_remove(&watch->node);
    if (list_empty(&watchers)) {
        event_drop(&wake);
        set_wake_fd(-1);
    }
}
