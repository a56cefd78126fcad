#include "execd/api/port_finder.h"

int port_parse(struct bytes text, uint16_t *port, struct error *err)
{
    uint32_t number = 0;
    size_t at = 0;

    for (; at < text.len && number <= UINT16_MAX && text.data[at] >= '0' && text.data[at] <= '9';
         at++)
        number = number * 10 + (uint32_t)(text.data[at] - '0');
    if (at < text.len || !number || number > UINT16_MAX)
        return error_invalid(err, "\"%.*s\" is not a port from 1 to 65535",
                             (int)min_of(text.len, 40), text.data);
    *port = (uint16_t)number;
    return 0;
}

static void on_answer(struct port_query *query, const struct port_table *table,
                      const struct error *cause)
{
    struct port_finder *finder = container_of(query, struct port_finder, query);
    struct error err;
    (void)cause;

    /* With no tables to read, one place is left to try. */
    finder->address = table ? (struct address){0} : address_loopback(AF_INET6, query->port);
    for (size_t i = 0; table && i < table->count && !finder->address.len; i++) {
        if (address_port(&table->items[i].address) == query->port)
            finder->address = table->items[i].dial;
    }
    if (finder->address.len)
        ports_remember(finder->ports, &finder->address);
    else
        error_record(
            &err, ERROR_BAD_GATEWAY,
            "port %u: nothing on this machine listens on it; GET /v1/ports lists what does",
            query->port);
    finder->on_found(finder, finder->address.len ? NULL : &err);
}

void port_finder_init(struct port_finder *finder, struct ports *ports, uint16_t port,
                      void (*on_found)(struct port_finder *finder, const struct error *err))
{
    *finder = (struct port_finder){ports_guess(ports, port), ports,
                                   .query = {port, .on_answer = on_answer}, .on_found = on_found};
}

int port_finder_blame(const struct port_finder *finder, const struct error *cause,
                      struct error *err)
{
    *err = *cause;
    error_recode(err, ERROR_BAD_GATEWAY);
    return error_wrap(err, "port %u", finder->query.port);
}

int port_finder_retry(struct port_finder *finder, const struct error *cause, struct error *err)
{
    /* A timeout says that a listener is there, with a full queue. */
    if (finder->has_asked || cause->errnum == ETIMEDOUT)
        return port_finder_blame(finder, cause, err);
    finder->has_asked = true;
    return ports_ask(finder->ports, &finder->query, err);
}

void port_finder_done(struct port_finder *finder)
{
    ports_cancel(&finder->query);
}
