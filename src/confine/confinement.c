#include "execd/confine/confinement.h"

#include <limits.h>
#include <string.h>

#include "execd/confine/capabilities.h"
#include "filter.h"

const char *const seccomp_profiles[] = {"none", "default", NULL};
const char *const network_modes[] = {"none", "loopback", NULL};

const char *restriction_name(enum restriction restriction)
{
    static const char *const names[RESTRICTION_COUNT] = {
        "memory_bytes", "cpus", "pids", "seccomp", "capabilities", "network", "write_paths"};

    return names[restriction];
}

const char *hold_name(enum hold hold)
{
    static const char *const names[] = {
        [HOLD_NONE] = "none",
        [HOLD_CGROUP1] = "cgroup1",
        [HOLD_CGROUP2] = "cgroup2",
        [HOLD_POLL] = "poll",
        [HOLD_SECCOMP] = "seccomp",
        [HOLD_BOUNDING_SET] = "bounding_set",
        [HOLD_NO_NEW_PRIVS] = "no_new_privs",
        [HOLD_NAMESPACE] = "namespace",
        [HOLD_LANDLOCK] = "landlock",
    };

    return names[hold];
}

int denied_calls_add(struct denied_calls *calls, int number, struct error *err)
{
    int at = calls->count;

    while (at > 0 && calls->numbers[at - 1] >= number)
        at--;
    if (at < calls->count && calls->numbers[at] == number)
        return 0;
    if (calls->count == MAX_DENIED_CALLS)
        return error_invalid(err, "seccomp: more than %d calls are denied", MAX_DENIED_CALLS);
    memmove(calls->numbers + at + 1, calls->numbers + at,
            (size_t)(calls->count++ - at) * sizeof number);
    calls->numbers[at] = number;
    return 0;
}

static void parse_limits(const struct limits_request *request, struct confinement_rules *rules)
{
    rules->limits[LIMIT_MEMORY] = request->memory_bytes;
    rules->limits[LIMIT_CPU] = (uint64_t)(request->cpus * CPU_PERIOD_US + 0.001);
    rules->limits[LIMIT_PIDS] = request->pids;
    for (int limit = 0; limit < LIMIT_COUNT; limit++)
        rules->best_effort[limit] = request->best_effort && rules->limits[limit];
}

static int parse_seccomp(const struct seccomp_request *request, struct confinement *parsed,
                         struct error *err)
{
    parsed->rules.default_filter =
        request->deny.items || (request->profile && strcmp(request->profile, "default") == 0);
    if (!request->deny.items)
        return 0;
    if (request->deny.count > MAX_DENIED_CALLS)
        return error_invalid(err, "seccomp: deny has more than %d names", MAX_DENIED_CALLS);
    for (size_t i = 0; i < request->deny.count; i++) {
        int number;
        if (!filter_find_call(request->deny.items[i], &number))
            return error_invalid(err, "seccomp: unknown system call \"%.60s\"",
                                 request->deny.items[i]);
        if (denied_calls_add(&parsed->denied, number, err) < 0)
            return -1;
    }
    return 0;
}

static int compare_strings(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static int parse_write_paths(struct arena *arena, struct strings paths, struct confinement *parsed,
                             struct error *err)
{
    if (!paths.items)
        return 0;
    if (paths.count > MAX_WRITE_PATHS)
        return error_invalid(err, "write_paths has more than %d paths", MAX_WRITE_PATHS);
    const char **sorted = arena_alloc(arena, paths.count, sizeof *sorted);
    if (!sorted)
        return error_no_memory(err);
    for (size_t i = 0; i < paths.count; i++) {
        sorted[i] = paths.items[i];
        if (*sorted[i] != '/' || strlen(sorted[i]) >= PATH_MAX)
            return error_invalid(err,
                                 "write_paths: \"%.100s\" is not an absolute path under %d bytes",
                                 sorted[i], PATH_MAX);
    }
    qsort(sorted, paths.count, sizeof *sorted, compare_strings);
    parsed->write_paths = (struct strings){sorted, paths.count};
    parsed->rules.limit_writes = true;
    return 0;
}

int confinement_parse(struct arena *arena, const struct confinement_request *request,
                      struct confinement *parsed, struct error *err)
{
    struct confinement_rules *rules = &parsed->rules;

    *parsed = (struct confinement){0};
    parse_limits(&request->limits, rules);
    rules->limit_capabilities = request->capabilities.items != NULL;
    rules->private_network = request->network && strcmp(request->network, "loopback") == 0;
    rules->no_network = request->network && !rules->private_network;
    if (parse_seccomp(&request->seccomp, parsed, err) < 0 ||
        capabilities_parse(request->capabilities, &rules->kept_capabilities, err) < 0)
        return -1;
    return parse_write_paths(arena, request->write_paths, parsed, err);
}
