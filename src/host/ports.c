#include <assert.h>
#include <string.h>

#include "execd/base/buf.h"
#include "execd/base/clock.h"
#include "execd/base/workers.h"
#include "owners.h"
#include "sockets.h"

#define GUESSES 64
/* Short, since the machine may give an address up. */
#define GUESS_MS 2000

/* One reading of the tables. The worker touches only this, and reads `own`. */
struct survey {
    struct work work;
    struct ports *ports;
    uint64_t began_ms;
    uint8_t wanted[(UINT16_MAX + 1) / 8]; /* a bit for each port; port 0 stands for all */
    bool owners;
    size_t named, unnamed;
    struct buf found;
    struct port_table table;
    int result;
    struct error error;
};

struct ports {
    struct event_base *base;
    struct supervisor *supervisor;
    /* Not the file routes' threads: under a policy, Landlock hides other processes from those. */
    struct workers *workers;
    struct list waiting, asked;
    struct survey *survey;
    struct {
        uint16_t port;
        uint64_t inode;
    } own[PORTS_MAX_OWN];
    size_t own_count;
    struct guess {
        struct address address;
        uint64_t until_ms;
    } * guesses;
};

static bool is_wanted(const struct survey *survey, uint16_t port)
{
    return survey->wanted[port / 8] >> port % 8 & 1;
}

/* IP_FREEBIND lets a socket listen at a stranger's address. This sends nothing. */
static bool is_local(struct address address)
{
    scoped_fd int fd = socket(address.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct address source = address;

    *(source.any.sa_family == AF_INET ? &source.v4.sin_port : &source.v6.sin6_port) = 0;
    return bind(fd, &source.any, source.len) == 0 && connect(fd, &address.any, address.len) == 0;
}

static struct address dial_address(const struct port_listener *listener)
{
    const struct address *address = &listener->address;
    int family = address->any.sa_family;

    if (family == AF_INET ? address->v4.sin_addr.s_addr == htonl(INADDR_ANY)
                          : IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr))
        return address_loopback(listener->stacks == STACKS_BOTH ? AF_INET : family,
                                address_port(address));
    return address_is_loopback(&address->any) || is_local(*address) ? *address
                                                                    : (struct address){0};
}

static void on_socket(void *arg, const struct port_listener *found)
{
    struct survey *survey = arg;
    uint16_t port = address_port(&found->address);
    bool named = is_wanted(survey, port);

    if (!port || (!named && !is_wanted(survey, 0)))
        return;
    if ((named ? survey->named++ : survey->unnamed++) >= PORTS_MAX_LISTED) {
        survey->table.truncated = true;
        return;
    }
    struct port_listener listener = *found;
    for (size_t i = 0; i < survey->ports->own_count; i++)
        listener.own |= survey->ports->own[i].inode == listener.inode;
    if (survey->owners)
        listener.pid = listener.own ? getpid() : OWNER_WANTED;
    if (!listener.udp)
        listener.dial = dial_address(&listener);
    buf_add(&survey->found, &listener, sizeof listener);
}

static int compare_listeners(const void *a, const void *b)
{
    const struct port_listener *left = a, *right = b;
    int order = address_port(&left->address) - address_port(&right->address);

    order = order ? order : left->udp - right->udp;
    return order ? order : memcmp(&left->address, &right->address, left->address.len);
}

static void run(struct work *work)
{
    struct survey *survey = container_of(work, struct survey, work);
    struct port_table *table = &survey->table;
    uint64_t began_ms = clock_now_ms();

    survey->result = sockets_each(on_socket, survey, &survey->error);
    if (survey->found.failed)
        survey->result = error_no_memory(&survey->error);
    if (survey->result == 0 && survey->found.len) {
        table->items = (struct port_listener *)survey->found.data;
        table->count = survey->found.len / sizeof *table->items;
        owners_find(table);
        qsort(table->items, table->count, sizeof *table->items, compare_listeners);
    }
    table->took_ms = clock_now_ms() - began_ms;
}

static void answer(struct list *queries, const struct port_table *table, const struct error *err)
{
    while (!list_empty(queries)) {
        struct port_query *query = container_of(queries->next, struct port_query, node);
        list_remove(&query->node);
        query->on_answer(query, table, err);
    }
}

static int begin(struct ports *ports, struct error *err);

static void on_back(struct work *work)
{
    struct survey *survey = container_of(work, struct survey, work);
    struct ports *ports = survey->ports;
    struct error err;

    for (size_t i = 0; i < survey->table.count; i++) {
        struct port_listener *listener = &survey->table.items[i];
        const struct process *process =
            listener->pid
                ? supervisor_find_tree(ports->supervisor, listener->lineage, survey->began_ms)
                : NULL;
        if (process)
            (void)stpcpy(listener->process_id, process_record(process)->id);
    }
    answer(&ports->asked, survey->result < 0 ? NULL : &survey->table,
           survey->result < 0 ? &survey->error : NULL);
    buf_done(&survey->found);
    free(survey);
    ports->survey = NULL;
    if (!list_empty(&ports->waiting) && begin(ports, &err) < 0)
        answer(&ports->waiting, NULL, &err);
}

static int begin(struct ports *ports, struct error *err)
{
    if (!ports->workers && !(ports->workers = workers_new(ports->base)))
        return error_set(err, ERROR_BUSY, "out of memory or descriptors");
    struct survey *survey = calloc(1, sizeof *survey);
    if (!survey)
        return error_no_memory(err);
    survey->work.run = run;
    survey->work.on_back = on_back;
    survey->ports = ports;
    survey->began_ms = clock_now_ms();
    list_each (node, &ports->waiting) {
        const struct port_query *query = container_of(node, struct port_query, node);
        survey->wanted[query->port / 8] |= (uint8_t)(1 << query->port % 8);
        survey->owners |= query->owners;
    }
    if (workers_submit(ports->workers, &survey->work, err) < 0) {
        free(survey);
        return -1;
    }
    ports->survey = survey;
    list_each (node, &ports->waiting)
        list_append(&ports->asked, node);
    return 0;
}

int ports_ask(struct ports *ports, struct port_query *query, struct error *err)
{
    list_init(&query->node);
    list_append(&ports->waiting, &query->node);
    if (ports->survey || begin(ports, err) == 0)
        return 0;
    list_remove(&query->node);
    return -1;
}

void ports_cancel(struct port_query *query)
{
    if (query->node.next)
        list_remove(&query->node);
}

struct address ports_guess(const struct ports *ports, uint16_t port)
{
    const struct guess *guess = ports->guesses ? &ports->guesses[port % GUESSES] : NULL;

    if (guess && guess->until_ms > clock_now_ms() && address_port(&guess->address) == port)
        return guess->address;
    return address_loopback(AF_INET, port);
}

void ports_remember(struct ports *ports, const struct address *address)
{
    if (ports->guesses || (ports->guesses = calloc(GUESSES, sizeof *ports->guesses)))
        ports->guesses[address_port(address) % GUESSES] =
            (struct guess){*address, clock_now_ms() + GUESS_MS};
}

void ports_add_own(struct ports *ports, uint16_t port, uint64_t inode)
{
    assert(ports->own_count < PORTS_MAX_OWN);
    ports->own[ports->own_count].port = port;
    ports->own[ports->own_count++].inode = inode;
}

bool ports_is_own(const struct ports *ports, uint16_t port)
{
    for (size_t i = 0; i < ports->own_count; i++) {
        if (ports->own[i].port == port)
            return true;
    }
    return false;
}

struct ports *ports_new(struct event_base *base, struct supervisor *supervisor)
{
    struct ports *ports = calloc(1, sizeof *ports);

    if (ports) {
        ports->base = base;
        ports->supervisor = supervisor;
        list_init(&ports->waiting);
        list_init(&ports->asked);
    }
    return ports;
}

void ports_free(struct ports *ports)
{
    /* A worker that hangs on a process's memory still reads it. */
    if (!ports || !workers_free(ports->workers))
        return;
    free(ports->guesses);
    free(ports);
}
