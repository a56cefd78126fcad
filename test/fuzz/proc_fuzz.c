/*
 * The kernel's tables. Any text in their place does no harm, and the parts that a command chooses,
 * its name and a mount's path, cannot change how the rest is read. The linker puts the functions
 * below in place of those that would read the real ones.
 *
 * Input: a byte for the check, then its text.
 */
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <sys/vfs.h>

#include "../../src/host/sockets.h"
#include "execd/base/proc.h"
#include "execd/host/meter.h"
#include "fuzz.h"

#define WRAPS(name) __asm__("__wrap_" #name)

int fake_read_text(int dir, const char *name, char *text, size_t size) WRAPS(fd_read_text);
char *fake_read_file(int dir, const char *name, size_t max_bytes, struct buf *out,
                     struct error *err) WRAPS(fd_read_file);
char *real_read_file(int dir, const char *name, size_t max_bytes, struct buf *out,
                     struct error *err) __asm__("__real_fd_read_file");
int fake_statfs(const char *path, struct statfs *info) WRAPS(statfs);

/* What every table holds, but for /proc/self/mountinfo. */
static const char *table, *mounts;

int fake_read_text(int dir, const char *name, char *text, size_t size)
{
    (void)dir;
    /* With no ticks there, the real /proc would be listed. */
    (void)snprintf(text, size, "%s%s", strcmp(name, "/proc/stat") == 0 ? "cpu 1 " : "", table);
    return 0;
}

char *fake_read_file(int dir, const char *name, size_t max_bytes, struct buf *out,
                     struct error *err)
{
    /* The replay reads its inputs with it too. */
    if (strncmp(name, "/proc/", 6) != 0)
        return real_read_file(dir, name, max_bytes, out, err);
    const char *text = strstr(name, "mountinfo") ? mounts : table;
    /* With no spare room, in which ASan would miss an overrun. */
    *out = (struct buf){strdup(text), strlen(text), .cap = strlen(text) + 1};
    return out->data;
}

int fake_statfs(const char *path, struct statfs *info)
{
    *info =
        (struct statfs){.f_type = strstr(path, "v1") ? CGROUP_SUPER_MAGIC : CGROUP2_SUPER_MAGIC};
    return 0;
}

static void check_any_task(struct arena *arena, struct bytes input)
{
    struct task task;

    table = take_string(arena, &input, '\0');
    if (proc_task(7, &task))
        require(task.pid == 7 && task.state);
    require(!proc_has_signal(7, "SigIgn:", SIGINT) || strstr(table, "SigIgn:"));
    require(!proc_newest_pid() || strchr(table, ' '));
}

static void check_task_name(struct arena *arena, struct bytes input)
{
    char *name = take_string(arena, &input, '\0'), text[512];
    struct task task;

    table = text;
    (void)snprintf(text, sizeof text,
                   "7 (%.64s) S 4 5 6 0 -1 0 0 0 0 0 1 2 3 4 20 0 20 0 22 0 24 25 "
                   "0 0 0 0 0 0 0 0 0 0 0 0 17 0\n",
                   name);
    require(proc_task(7, &task) && task.state == 'S' && !task.is_thread);
    require(task.parent == 4 && task.group == 5 && task.session == 6 && task.cpu_ticks == 10);
    require(task.threads == 20 && task.start_ticks == 22 && task.resident_pages == 24 &&
            task.rss_limit == 25);
    /* In this file the kernel escapes a newline. */
    name[strcspn(name, "\n")] = '\0';
    (void)snprintf(text, sizeof text, "Name:\t%.64s\nSigIgn:\t0000000000000002\n", name);
    require(proc_has_signal(7, "SigIgn:", SIGINT) && !proc_has_signal(7, "SigIgn:", SIGHUP));
}

/* What is read from a line is read again from the line that the kernel would print for it. */
static void check_socket(struct arena *arena, struct bytes input)
{
    struct port_listener first = {0}, second = {0};
    unsigned state = socket_parse_line(take_string(arena, &input, '\0'), &first);
    uint32_t words[4] = {0};
    char line[200], host[33];

    if (!state)
        return;
    bool v4 = first.address.any.sa_family == AF_INET;
    if (v4)
        words[0] = first.address.v4.sin_addr.s_addr;
    else
        memcpy(words, &first.address.v6.sin6_addr, sizeof words);
    (void)snprintf(host, sizeof host, "%08X%08X%08X%08X", words[0], words[1], words[2], words[3]);
    (void)snprintf(line, sizeof line, "0: %.*s:%04X 0:0 %02X 0:0 0:0 0 0 0 %" PRIu64 " 1\n",
                   v4 ? 8 : 32, host, address_port(&first.address), state, first.inode);
    require(socket_parse_line(line, &second) == state && second.inode == first.inode);
    require(memcmp(&first.address.any, &second.address.any, first.address.len) == 0);
}

static void check_meter(struct arena *arena, struct bytes input)
{
    struct meter meter = {.homes = arena_alloc(arena, CGROUP_HOME_COUNT, sizeof *meter.homes)};
    struct usage usage;
    struct error err;

    table = take_string(arena, &input, '\0');
    require(meter_read(&meter, &usage, &err) == 0);
    require(usage.memory_bytes <= usage.memory_limit_bytes);
    require(usage.cpu_percent >= 0 && usage.cpu_percent <= 100);
}

static void check_any_mounts(struct arena *arena, struct bytes input)
{
    struct cgroup_home *homes = arena_alloc(arena, CGROUP_HOME_COUNT, sizeof *homes);
    scoped_buf struct buf text = {0};
    struct error err;

    take_stretched(&input, &text);
    input = bytes_of(&text);
    table = take_string(arena, &input, '\0');
    mounts = take_string(arena, &input, '\0');
    require(cgroup_find_homes(arena, homes, &err) == 0);
    for (size_t i = 0; i < CGROUP_HOME_COUNT; i++)
        require(*homes[i].path && strlen(homes[i].path) < PATH_MAX && homes[i].version <= 2);
}

static void check_mount_point(struct arena *arena, struct bytes input)
{
    const char *point = arena_join(arena, "", '/', take_string(arena, &input, '\0'));
    struct cgroup_home *homes = arena_alloc(arena, CGROUP_HOME_COUNT, sizeof *homes);
    scoped_buf struct buf line = {0};
    struct error err;
    char escape[5];

    if (strstr(point, "v1") || strlen(point) >= PATH_MAX)
        return;
    buf_add_string(&line, "1 2 0:3 / ");
    for (const char *at = point; *at; at++) {
        (void)snprintf(escape, sizeof escape, strchr(" \t\n\\", *at) ? "\\%03o" : "%c",
                       (uint8_t)*at);
        buf_add_string(&line, escape);
    }
    buf_add_string(&line, " rw - cgroup2 cgroup2 rw\n");
    table = "0::/\n";
    mounts = buf_string(&line);
    require(cgroup_find_homes(arena, homes, &err) == 0);
    require(homes[0].version == 2 && homes[0].is_top && strcmp(homes[0].path, point) == 0);
}

void fuzz_one(struct bytes input)
{
    static void (*const checks[])(struct arena *, struct bytes) = {
        check_any_task, check_task_name,  check_socket,
        check_meter,    check_any_mounts, check_mount_point};
    scoped_arena struct arena arena = {0};
    size_t check = take_byte(&input) % COUNT_OF(checks);

    checks[check](&arena, input);
    table = mounts = NULL;
}
