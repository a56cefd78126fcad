#include "shell_state.h"

#include <string.h>

#include "execd/base/codec.h"
#include "execd/base/env.h"
#include "shell_words.h"

#define OWN_PREFIX "__execd_"

/* Of a dump, between NULs. */
enum section {
    SECTION_SHELL,
    SECTION_CWD,
    SECTION_VARIABLES,
    SECTION_FUNCTIONS,
    SECTION_SETTINGS,
    SECTION_ALIASES,
    SECTION_END,
    SECTION_COUNT,
};

struct variable {
    struct bytes name;
    bool exported;
};

const char *const shell_names[] = {"", "bash", "sh", NULL};

/* What each shell makes anew, and would refuse or be misled by. */
static const char dynamic_everywhere[] =
    " _ EPOCHREALTIME EPOCHSECONDS FUNCNAME LINENO OPTIND PPID PWD RANDOM ";
static const char dynamic_in_bash[] =
    " BASH BASHOPTS BASHPID BASH_ALIASES BASH_ARGC BASH_ARGV BASH_ARGV0 BASH_CMDS BASH_COMMAND"
    " BASH_EXECUTION_STRING BASH_LINENO BASH_MONOSECONDS BASH_REMATCH BASH_SOURCE BASH_SUBSHELL"
    " BASH_TRAPSIG BASH_VERSINFO BASH_VERSION BASH_XTRACEFD COPROC COPROC_PID DIRSTACK EUID GROUPS"
    " HISTCMD PIPESTATUS SECONDS SHELLOPTS SRANDOM UID ";

void shell_state_done(struct shell_state *state)
{
    free(state->cwd);
    buf_done(&state->variables);
    buf_done(&state->functions);
    buf_done(&state->settings);
    *state = (struct shell_state){0};
}

size_t shell_state_bytes(const struct shell_state *state)
{
    return state->variables.len + state->functions.len + state->settings.len;
}

static bool skip(const char **text, const char *prefix)
{
    bool found = strncmp(*text, prefix, strlen(prefix)) == 0;

    *text += found ? strlen(prefix) : 0;
    return found;
}

/* `declare -FLAGS NAME`, `export NAME`, `readonly NAME` or `NAME`, perhaps with =VALUE. */
static struct variable variable_of(const char *statement)
{
    bool exported = skip(&statement, "export ");

    if (!exported && skip(&statement, "declare -")) {
        size_t flags = strcspn(statement, " \n");
        exported = memchr(statement, 'x', flags) != NULL;
        statement += flags + (statement[flags] == ' ');
    } else if (!exported) {
        (void)skip(&statement, "readonly ");
    }
    size_t len = env_name_length(statement);
    /* busybox also prints names that it could not read back. */
    return (struct variable){{statement, strchr("=\n", statement[len]) ? len : 0}, exported};
}

static bool is_listed(const char *list, struct bytes name)
{
    /* memmem finds an empty name everywhere, even at the list's end. */
    if (!name.len)
        return false;
    for (const char *at = list; (at = memmem(at, strlen(at), name.data, name.len)); at++) {
        if (at[-1] == ' ' && at[name.len] == ' ')
            return true;
    }
    return false;
}

static bool is_dynamic(enum shell shell, struct bytes name)
{
    return !name.len || strncmp(name.data, OWN_PREFIX, strlen(OWN_PREFIX)) == 0 ||
           is_listed(dynamic_everywhere, name) ||
           (shell == SHELL_BASH && is_listed(dynamic_in_bash, name));
}

static bool is_own(const struct run_overrides *own, struct bytes name)
{
    return env_has(own->env, name) || (own->cwd && is_listed(" OLDPWD ", name)) ||
           (own->terminal && is_listed(" COLUMNS LINES ", name));
}

static const char *next_statement(const struct buf *statements, const char *last)
{
    const char *next = last ? last + strlen(last) + 1 : statements->data;

    return statements->len && next < statements->data + statements->len ? next : NULL;
}

bool shell_state_has(const struct shell_state *state, const char *name)
{
    for (const char *at = NULL; (at = next_statement(&state->variables, at));) {
        struct bytes found = variable_of(at).name;
        if (found.len == strlen(name) && memcmp(found.data, name, found.len) == 0)
            return true;
    }
    return false;
}

static void assign(struct buf *out, const char *name, struct bytes value)
{
    buf_add_string(out, name);
    shell_quote(out, value);
    buf_add_char(out, '\n');
}

void shell_state_script(const struct shell_state *state, const struct run_overrides *own,
                        enum shell_keep keep, const char *command, struct buf *out)
{
    static const char *const keeps[] = {"all", "exports", "nothing"};

    buf_add_string(out, OWN_PREFIX "variables='");
    for (const char *at = NULL; (at = next_statement(&state->variables, at));) {
        if (is_own(own, variable_of(at).name))
            continue;
        shell_quote_part(out, (struct bytes){at, strlen(at)});
        buf_add_char(out, '\n');
    }
    buf_add_string(out, "'\n");
    assign(out,
           OWN_PREFIX "functions=", (struct bytes){state->functions.data, state->functions.len});
    assign(out, OWN_PREFIX "settings=", (struct bytes){state->settings.data, state->settings.len});
    assign(out, OWN_PREFIX "keep=", (struct bytes){keeps[keep], strlen(keeps[keep])});
    assign(out, OWN_PREFIX "command=", (struct bytes){command, strlen(command)});
}

static void take_variable(struct shell_state *fresh, const struct run_overrides *own,
                          struct bytes statement)
{
    struct variable variable = variable_of(statement.data);

    if (!is_dynamic(fresh->shell, variable.name) && !is_own(own, variable.name)) {
        buf_add(&fresh->variables, statement.data, statement.len);
        buf_add_char(&fresh->variables, '\0');
    } else if (variable.name.len && variable.exported && is_listed(" EUID UID ", variable.name)) {
        /* People do export these two, though they cannot set them. */
        buf_add_string(&fresh->variables, "export ");
        buf_add(&fresh->variables, variable.name.data, variable.name.len);
        buf_add_char(&fresh->variables, '\0');
    }
}

static void take_alias(struct shell_state *fresh, const struct run_overrides *own,
                       struct bytes statement)
{
    (void)own;
    buf_add_string(&fresh->settings, fresh->shell == SHELL_SH ? "\\alias " : "\\builtin ");
    buf_add(&fresh->settings, statement.data, statement.len);
    buf_add_char(&fresh->settings, '\n');
}

static bool take_each(struct shell_state *fresh, const struct run_overrides *own, const char *text,
                      void (*take)(struct shell_state *, const struct run_overrides *,
                                   struct bytes))
{
    while (*text) {
        ssize_t len = shell_scan(text, NULL);
        if (len < 0)
            return false;
        take(fresh, own, (struct bytes){text, (size_t)len});
        text += len + (text[len] == '\n');
    }
    return true;
}

static bool split(struct bytes dump, const char *sections[SECTION_COUNT])
{
    const char *at = dump.data, *end = dump.data + dump.len;

    for (int i = 0; i < SECTION_COUNT; i++, at += strlen(at) + 1) {
        if (at > end)
            return false;
        sections[i] = at;
    }
    return strcmp(sections[SECTION_END], "end") == 0;
}

/* A shell whose directory has been removed may not know its name. */
static char *choose_cwd(const struct shell_state *state, const struct run_overrides *own,
                        const char *printed)
{
    size_t len = strlen(printed);

    if (state->cwd && (own->cwd || *printed != '/'))
        return strdup(state->cwd);
    return strndup(printed, len - (len && printed[len - 1] == '\n'));
}

int shell_state_update(struct shell_state *state, const struct run_overrides *own,
                       struct bytes dump, struct error *err)
{
    __attribute__((cleanup(shell_state_done))) struct shell_state fresh = {0};
    const char *sections[SECTION_COUNT];
    int shell = split(dump, sections) ? choice_parse(shell_names, sections[SECTION_SHELL]) : -1;

    if (shell <= SHELL_ANY || (state->shell && (int)state->shell != shell))
        return error_invalid(err, "the shell left no whole state: exec replaces it, and "
                                  "descriptor 217 and its EXIT trap must stay as they are");
    fresh.shell = (enum shell)shell;
    fresh.cwd = choose_cwd(state, own, sections[SECTION_CWD]);
    buf_add_string(&fresh.functions, sections[SECTION_FUNCTIONS]);
    buf_add_string(&fresh.settings, sections[SECTION_SETTINGS]);
    if (!take_each(&fresh, own, sections[SECTION_VARIABLES], take_variable) ||
        !take_each(&fresh, own, sections[SECTION_ALIASES], take_alias))
        return error_invalid(err, "the shell's state cannot be read back");
    for (const char *at = NULL; (at = next_statement(&state->variables, at));) {
        if (is_own(own, variable_of(at).name))
            buf_add(&fresh.variables, at, strlen(at) + 1);
    }
    if (!fresh.cwd || fresh.variables.failed || fresh.functions.failed || fresh.settings.failed)
        return error_no_memory(err);

    struct shell_state old = *state;
    *state = fresh;
    fresh = old;
    return 0;
}

int shell_state_env(const struct shell_state *state, struct arena *arena, struct strings *env,
                    struct error *err)
{
    scoped_buf struct buf plain = {0};
    size_t count = 1;

    for (const char *at = NULL; (at = next_statement(&state->variables, at));)
        count++;
    *env = (struct strings){arena_alloc(arena, count, sizeof(char *)), 0};
    if (!env->items || !(env->items[env->count++] = arena_join(arena, "PWD", '=', state->cwd)))
        return error_no_memory(err);
    for (const char *at = NULL; (at = next_statement(&state->variables, at));) {
        struct variable variable = variable_of(at);
        if (!variable.exported)
            continue;
        plain.len = 0;
        (void)shell_scan(variable.name.data, &plain);
        if (plain.failed || !(env->items[env->count++] = arena_copy(arena, plain.data, plain.len)))
            return error_no_memory(err);
    }
    return 0;
}
