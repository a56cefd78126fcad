#include "options.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "execd/base/codec.h"

enum flag_type {
    FLAG_ACTION, /* bool, and no variable */
    FLAG_SWITCH, /* bool */
    FLAG_NUMBER, /* uint64_t */
    FLAG_CHOICE, /* uint64_t */
    FLAG_TEXT,   /* char * */
    FLAG_SECRET, /* the same, and only once: a copy that was overridden would not be wiped */
    FLAG_IGNORED_DURATION,
    FLAG_LIST, /* struct strings: a repeated flag, or commas in the variable */
};

struct flag {
    const char *name, *placeholder, *help;
    enum flag_type type;
    size_t offset;
    uint64_t fallback, min, max;
    const char *const *choices;
    const char *variable; /* in place of EXECD_<NAME> */
};

#define AT(member) .offset = offsetof(struct options, member)
#define LIMIT(member, value)                                                                       \
    FLAG_NUMBER, AT(member), .fallback = (value), .min = 1, .max = UINT64_C(1) << 40

static const char *const line_endings[] = {"keep", "strip", NULL};

static const char *const cgroup_uses[] = {"auto", "off", NULL};

static const struct flag flags[] = {
    {"port", "N", "on loopback without a token, on every address with one", FLAG_NUMBER, AT(port),
     .fallback = 44772, .max = UINT16_MAX},
    {"listen", "ADDR", "instead: HOST:PORT, [V6]:PORT or unix:PATH; repeatable", FLAG_LIST,
     AT(listen)},
    {"access-token", "T", "require this token; sha256:HEX is a digest of it", FLAG_SECRET,
     AT(token_text)},
    {"access-token-file", "F", "read the token from a file", FLAG_TEXT, AT(token_file)},
    {"allow-unauthenticated", "", "allow --listen beyond loopback, and any Host, with no token",
     FLAG_SWITCH, AT(allow_unauthenticated)},
    {"allow-origin", "ORIGIN", "let web pages of this origin call, or * for all; repeatable",
     FLAG_LIST, AT(origins)},
    {"state-dir", "D", "where snapshots are kept and large logs spill", FLAG_TEXT, AT(state_dir)},
    {"policy", "FILE", "JSON with a user and confinement: a floor under every command", FLAG_TEXT,
     AT(policy)},
    {"cgroups", "auto|off", "whether limits may use cgroups (default auto)", FLAG_CHOICE,
     AT(cgroups), .choices = cgroup_uses},
    {"init", "", "run the command after --, pass it signals and exit with its status", FLAG_ACTION,
     AT(init)},
    {"line-endings", "keep|strip", "in OpenSandbox output events (default keep)", FLAG_CHOICE,
     AT(line_endings), .choices = line_endings},
    {"jupyter-host", "URL", "a Jupyter server, to run code (JUPYTER_HOST)", FLAG_TEXT,
     AT(jupyter_host), .variable = "JUPYTER_HOST"},
    {"jupyter-token", "T", "its token (JUPYTER_TOKEN; default: from its runtime file)", FLAG_SECRET,
     AT(jupyter_token), .variable = "JUPYTER_TOKEN"},
    {"log-level", "N", "0 to 7: below 6 only warnings, below 4 nothing", FLAG_NUMBER, AT(log_level),
     .fallback = 6, .max = 7},
    {"log-file", "F", "append the log to this file, not to stderr", FLAG_TEXT, AT(log_file)},
    {"sse-legacy-compat", "", "leave exit_code out of OpenSandbox events", FLAG_SWITCH,
     AT(sse_legacy_compat)},
    {"runtime-init", "", "serve nothing until POST /internal/init", FLAG_SWITCH, AT(runtime_init)},
    {"init-auth", "", "even that first call needs the token", FLAG_SWITCH, AT(init_auth)},
    {"isolation-config", "F", "OpenSandbox's; refused", FLAG_TEXT, AT(isolation_config)},
    {"graceful-shutdown-timeout", "D", "OpenSandbox's; has no effect", FLAG_IGNORED_DURATION,
     .variable = "EXECD_API_GRACE_SHUTDOWN"},
    {"jupyter-idle-poll-interval", "D", "the same", .type = FLAG_IGNORED_DURATION},
    {"jupyter-reply-finalize-timeout", "D", "the same", .type = FLAG_IGNORED_DURATION},
    {"max-processes", "N", "live process trees", LIMIT(supervisor.max_processes, 1024)},
    {"max-records", "N", "finished records kept", LIMIT(supervisor.max_records, 1000)},
    {"max-log-bytes", "N", "output kept of each process", LIMIT(supervisor.log_bytes, 16 * MIB)},
    {"max-terminal-log-bytes", "N", "the same for a terminal",
     LIMIT(supervisor.terminal_log_bytes, MIB)},
    {"max-total-log-bytes", "N", "output kept in all",
     LIMIT(supervisor.log_total_bytes, 256 * MIB)},
    {"max-sessions", "N", "shell sessions", LIMIT(supervisor.max_sessions, 256)},
    {"max-session-bytes", "N", "the saved state of each", LIMIT(supervisor.session_bytes, MIB)},
    {"max-connections", "N", "open connections", LIMIT(http.max_connections, 2048)},
    {"max-body-bytes", "N", "one JSON body or WebSocket message",
     LIMIT(http.max_body_bytes, 16 * MIB)},
    {"max-buffered-bytes", "N", "all requests in memory; as much for replies",
     LIMIT(http.max_buffered_bytes, 64 * MIB)},
    {"header-timeout-ms", "N", "time to send a request's header",
     LIMIT(http.header_timeout_ms, 10000)},
    {"stall-timeout-ms", "N", "drop a client whose socket is stuck this long",
     LIMIT(http.stall_timeout_ms, 60000)},
    {"check", "", "ping the daemon that these flags describe; exit 0 if it answers", FLAG_ACTION,
     AT(check)},
    {"version", "", "print the version", FLAG_ACTION, AT(version)},
    {"help", "", "print this text", FLAG_ACTION, AT(help)},
};

static void *slot_of(struct options *options, const struct flag *flag)
{
    return (char *)options + flag->offset;
}

static int append(struct arena *arena, struct strings *list, const char *text, size_t len,
                  struct error *err)
{
    const char **items = arena_alloc(arena, list->count + 1, sizeof *items);

    if (!items || !(items[list->count] = arena_copy(arena, text, len)))
        return error_no_memory(err);
    for (size_t i = 0; i < list->count; i++)
        items[i] = list->items[i];
    *list = (struct strings){items, list->count + 1};
    return 0;
}

/* As Go writes them: 0, 1.5s, 1m30s. */
static bool is_duration(const char *text)
{
    static const char *const units[] = {"ns", "us", "\u00b5s", "ms", "s", "m", "h", NULL};
    char unit[4] = "";

    if (strcmp(text, "0") == 0)
        return true;
    for (int len = 0; *text; text += len) {
        if (sscanf(text, "%*[0-9.]%3[^0-9.]%n", unit, &len) != 1 || choice_parse(units, unit) < 0)
            return false;
    }
    return true;
}

static int set(struct options *options, const struct flag *flag, char *text, struct error *err)
{
    void *slot = slot_of(options, flag);
    uint64_t number;

    /* Scripts for OpenSandbox pass these from variables that may be unset. */
    if (!*text && flag->variable)
        return 0;
    if (!*text)
        return error_invalid(err, "the value is empty");
    switch (flag->type) {
    case FLAG_NUMBER:
        if (!decimal_parse(text, &number) || number < flag->min || number > flag->max)
            return error_invalid(err, "\"%.60s\" is not an integer from %" PRIu64 " to %" PRIu64,
                                 text, flag->min, flag->max);
        *(uint64_t *)slot = number;
        return 0;
    case FLAG_CHOICE:
        if (choice_parse(flag->choices, text) < 0)
            return error_invalid(err, "\"%.60s\" is not one of %s", text, flag->placeholder);
        *(uint64_t *)slot = (uint64_t)choice_parse(flag->choices, text);
        return 0;
    case FLAG_SECRET:
    case FLAG_TEXT:
        if (flag->type == FLAG_SECRET && *(char **)slot)
            return error_invalid(err, "given twice");
        *(char **)slot = text;
        return 0;
    case FLAG_IGNORED_DURATION:
        return is_duration(text)
                   ? 0
                   : error_invalid(err, "\"%.60s\" is no duration such as 200ms or 3s", text);
    case FLAG_LIST:
        return append(&options->arena, slot, text, strlen(text), err);
    default:
        return boolean_parse(text, slot) ? 0 : error_invalid(err, "must be true or false");
    }
}

static const struct flag *find(const char *name, size_t len)
{
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        if (strlen(flags[i].name) == len && strncmp(flags[i].name, name, len) == 0)
            return &flags[i];
    }
    return len == 1 && *name == 'h' ? &flags[COUNT_OF(flags) - 1] : NULL;
}

/* OpenSandbox's server starts the image with these, only to copy files out of it. */
static bool is_keep_alive(char **rest)
{
    static const char *const words[] = {"tail", "-f", "/dev/null"};

    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (!rest[i] || strcmp(rest[i], words[i]) != 0)
            return false;
    }
    return !rest[COUNT_OF(words)];
}

/* Not getopt_long: it takes abbreviations, which a new flag could turn ambiguous. */
static int read_arguments(struct options *options, int argc, char **argv, bool *given,
                          struct error *err)
{
    for (int i = 1; i < argc && !is_keep_alive(argv + i); i++) {
        if (strcmp(argv[i], "--") == 0) {
            options->command = i + 1 < argc ? argv + i + 1 : NULL;
            return 0;
        }
        /* It could be a token that has lost its flag, so it is not quoted. */
        if (argv[i][0] != '-')
            return error_invalid(err, "argument %d is not a flag; see --help", i);
        char *name = argv[i] + (argv[i][1] == '-' ? 2 : 1);
        size_t len = strcspn(name, "=");
        const struct flag *flag = find(name, len);
        if (!flag)
            return error_invalid(err, "unknown flag --%.*s; see --help", (int)min_of(len, 60),
                                 name);

        char *value = name[len] ? name + len + 1 : NULL;
        if (!value && !*flag->placeholder)
            value = "true";
        else if (!value && i + 1 < argc && strncmp(argv[i + 1], "--", 2) != 0)
            value = argv[++i];
        if (!value)
            return error_invalid(err, "--%s needs a value", flag->name);
        if (set(options, flag, value, err) < 0)
            return error_wrap(err, "--%s", flag->name);
        given[flag - flags] = true;
    }
    return 0;
}

static int read_variable(struct options *options, const struct flag *flag, struct error *err)
{
    char name[64];

    (void)snprintf(name, sizeof name, "EXECD_%s", flag->name);
    for (char *at = name; *at; at++)
        *at = (char)(*at == '-' ? '_' : toupper(*at));
    if (flag->variable)
        (void)stpcpy(name, flag->variable);
    /* Images and orchestrators often define a variable as empty to mean "not set". */
    char *text = getenv(name);
    if (!text || !*text)
        return 0;
    if (flag->type != FLAG_LIST)
        return set(options, flag, text, err) < 0 ? error_wrap(err, "%s", name) : 0;
    while (*(text += strspn(text, ", "))) {
        size_t len = strcspn(text, ",");
        if (append(&options->arena, slot_of(options, flag), text, len, err) < 0)
            return -1;
        text += len;
    }
    return 0;
}

static bool is_token_flag(const struct flag *flag)
{
    return flag->offset == offsetof(struct options, token_text) ||
           flag->offset == offsetof(struct options, token_file);
}

static int check_origins(struct strings origins, struct error *err)
{
    for (size_t i = 0; i < origins.count; i++) {
        const char *origin = origins.items[i], *rest = strstr(origin, "://");
        /* Anything else could never equal what a browser sends. */
        bool special = strcmp(origin, "*") == 0 || strcmp(origin, "null") == 0;
        if (!special && (!rest || strchr(rest + 3, '/')))
            return error_invalid(err, "--allow-origin: \"%.100s\" is not SCHEME://HOST[:PORT] or *",
                                 origin);
    }
    return 0;
}

int options_parse(struct options *options, int argc, char **argv, struct error *err)
{
    bool given[COUNT_OF(flags)] = {0};

    *options = (struct options){0};
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        if (flags[i].fallback)
            *(uint64_t *)slot_of(options, &flags[i]) = flags[i].fallback;
    }
    if (read_arguments(options, argc, argv, given, err) < 0)
        return -1;
    if (options->help || options->version)
        return 0;

    bool token_given = options->token_text || options->token_file;
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        if (given[i] || flags[i].type == FLAG_ACTION || (token_given && is_token_flag(&flags[i])))
            continue;
        if (read_variable(options, &flags[i], err) < 0)
            return -1;
    }
    if (options->token_text && options->token_file)
        return error_invalid(err, "give only one of --access-token and --access-token-file");
    if (options->init != (options->command != NULL))
        return error_invalid(err, "--init and a command go together: execd --init -- CMD...");
    return check_origins(options->origins, err);
}

void options_print_help(void)
{
    (void)puts("Usage: execd [flags] [--init -- CMD...]\n\n"
               "Runs commands and reaches files in this sandbox for whoever calls its HTTP API.\n"
               "Each setting also reads EXECD_<NAME>, as in EXECD_ACCESS_TOKEN.\n");
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        const struct flag *flag = &flags[i];
        int width = printf("  --%s %s", flag->name, flag->placeholder);
        (void)printf("%*s%s", max_of(30 - width, 2), "", flag->help);
        if (flag->fallback)
            (void)printf(" (default %" PRIu64 ")", flag->fallback);
        (void)putchar('\n');
    }
}

void options_done(struct options *options)
{
    arena_done(&options->arena);
}
