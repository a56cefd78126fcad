#include "execd/api/port_list.h"

#include "execd/base/json_writer.h"

void port_listener_write(struct buf *out, const struct port_listener *listener)
{
    char host[INET6_ADDRSTRLEN];

    json_string(out, "protocol", listener->udp ? "udp" : "tcp");
    json_string(out, "address", address_host(&listener->address, host));
    json_uint(out, "port", address_port(&listener->address));
    if (listener->stacks != STACKS_UNKNOWN)
        json_bool(out, "dual_stack", listener->stacks == STACKS_BOTH);
    if (listener->pid)
        json_int(out, "pid", listener->pid);
    if (*listener->command)
        json_string(out, "command", listener->command);
    if (*listener->process_id)
        json_string(out, "process_id", listener->process_id);
    if (listener->own)
        json_bool(out, "daemon", true);
}

void port_table_write(struct buf *out, const struct port_table *table)
{
    json_open(out, NULL, '{');
    json_open(out, "items", '[');
    for (size_t i = 0; i < table->count; i++) {
        json_open(out, NULL, '{');
        port_listener_write(out, &table->items[i]);
        json_close(out, '}');
    }
    json_close(out, ']');
    if (table->truncated)
        json_bool(out, "truncated", true);
    json_close(out, '}');
}
