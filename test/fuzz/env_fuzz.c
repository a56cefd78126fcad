/*
 * Where variables come from: the EXECD_ENVS file, $NAME in paths, and a session's saved state.
 *
 * Input: a byte for the check, then its text.
 */
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>

#include "../../src/api/opensandbox/env_file.h"
#include "../../src/api/opensandbox/expand.h"
#include "../../src/process/shell_state.h"
#include "../../src/process/shell_words.h"
#include "execd/base/env.h"
#include "execd/base/fd.h"
#include "execd/base/log.h"
#include "fuzz.h"

static int load(struct arena *arena, struct bytes text, struct strings *entries)
{
    scoped_fd int fd = memfd_create("envs", MFD_CLOEXEC);
    char variable[64];
    const char *env[] = {"HOME=/home", "X=$HOME\n'\"", variable};
    struct error err;

    require(fd >= 0 && fd_write_all(fd, text.data, text.len) == 0);
    (void)snprintf(variable, sizeof variable, "EXECD_ENVS=/proc/self/fd/%d", fd);
    return env_file_load(arena, (struct strings){env, COUNT_OF(env)}, entries, &err);
}

/* execve takes every entry, whatever the file holds. */
static void check_file(struct arena *arena, struct bytes input)
{
    scoped_buf struct buf text = {0};
    struct strings entries;

    take_stretched(&input, &text);
    if (load(arena, bytes_of(&text), &entries) < 0) {
        require(text.len > 1 && ((uint8_t)text.data[0] >= 0xFE || memchr(text.data, '\0', 2)));
        return;
    }
    for (size_t i = 0; i < entries.count; i++) {
        size_t name = strcspn(entries.items[i], "= \t\r\n#");
        require(name && entries.items[i][name] == '=');
        require(strlen(entries.items[i]) < MAX_ARGUMENT_BYTES);
    }
}

/* A quoted value comes back as it was, and leaves the next line alone. */
static void check_file_quoting(struct arena *arena, const char *value)
{
    scoped_buf struct buf text = {0};
    struct strings entries;
    bool single = !strchr(value, '\'');

    /* In double quotes, nothing escapes it. */
    if (!single && strchr(value, '$'))
        return;
    buf_add_string(&text, single ? "A='" : "A=\"");
    for (const char *at = value; *at; at++) {
        buf_add(&text, "\\", !single && strchr("\"\\", *at));
        buf_add_char(&text, *at);
    }
    buf_add_string(&text, single ? "'\nB=1" : "\"\nB=1");
    require(load(arena, bytes_of(&text), &entries) == 0 && entries.count == 2);
    require(strcmp(entries.items[0] + 2, value) == 0 && strcmp(entries.items[1], "B=1") == 0);
}

static void check_quoting(struct arena *arena, struct bytes input)
{
    const char *value = take_string(arena, &input, '\0');
    scoped_buf struct buf word = {0};
    scoped_buf struct buf plain = {0};

    shell_quote(&word, bytes_of_string(value));
    require(buf_string(&word) && shell_scan(word.data, &plain) == (ssize_t)word.len);
    require(bytes_equal(bytes_of(&plain), bytes_of_string(value)));
    check_file_quoting(arena, value);
}

static void check_path(struct arena *arena, struct bytes input)
{
    const char *env[] = {"HOME=/home", "X="}, *expanded;
    scoped_buf struct buf text = {0};
    struct error err;

    take_stretched(&input, &text);
    input = bytes_of(&text);
    const char *path = take_string(arena, &input, '\0');
    bool plain = *path && *path != '~' && !strchr(path, '$') && strlen(path) < PATH_MAX;
    int result =
        expand_path(arena, path, (struct strings){env, COUNT_OF(env)}, "/", &expanded, &err);
    require(result < 0 || (*expanded && strlen(expanded) < PATH_MAX));
    require(!plain || (result == 0 && strcmp(expanded, path) == 0));
}

/* A command can write any dump. The next script still has five assignments, with its command. */
static void check_script(const struct shell_state *state, const struct run_overrides *own)
{
    scoped_buf struct buf script = {0};
    scoped_buf struct buf plain = {0};

    shell_state_script(state, own, KEEP_ALL, "it's", &script);
    const char *at = buf_string(&script);
    for (int i = 0; i < 5; i++) {
        plain.len = 0;
        ssize_t len = shell_scan(at, &plain);
        require(strncmp(at, "__execd_", 8) == 0 && len > 0 && at[len] == '\n');
        at += len + 1;
    }
    require(!*at && bytes_equal(bytes_of(&plain), bytes_of_string("__execd_command=it's")));
}

static void check_state(struct arena *arena, struct bytes input)
{
    const char *own_env[] = {"X=1"};
    uint8_t flags = take_byte(&input);
    struct run_overrides none = {0}, own = {{own_env, 1}, flags & 1, flags & 2};
    struct bytes dump = {arena_copy(arena, input.data, input.len), input.len};
    struct shell_state state = {0};
    struct strings env;
    struct error err;

    if (shell_state_update(&state, &none, dump, &err) < 0) {
        require(!state.shell && !state.cwd && !shell_state_bytes(&state));
        return;
    }
    size_t bytes = shell_state_bytes(&state);
    bool had = shell_state_has(&state, "X");
    /* What a run has of its own is kept from before, so the same dump changes nothing. */
    require(shell_state_update(&state, &own, dump, &err) == 0);
    require(shell_state_bytes(&state) == bytes && shell_state_has(&state, "X") == had);
    check_script(&state, &own);
    require(shell_state_env(&state, arena, &env, &err) == 0);
    for (size_t i = 0; i < env.count; i++) {
        size_t name = env_name_length(env.items[i]);
        require(name && strchr("=", env.items[i][name]));
    }
    shell_state_done(&state);
}

void fuzz_one(struct bytes input)
{
    static void (*const checks[])(struct arena *, struct bytes) = {check_file, check_path,
                                                                   check_quoting, check_state};
    scoped_arena struct arena arena = {0};
    size_t check = take_byte(&input) % COUNT_OF(checks);
    struct error err;

    require(log_configure(0, NULL, &err) == 0);
    checks[check](&arena, input);
}
