#include "program.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "execd/base/embed.h"
#include "execd/base/env.h"
#include "execd/base/fd.h"
#include "execd/base/proc.h"

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

EMBED(session_bash, SOURCE_DIR "/src/process/session.bash")
EMBED(session_sh, SOURCE_DIR "/src/process/session.sh")

static int expand_path(struct arena *arena, const char *name, const char *search,
                       bool absolute_only, struct strings *paths, struct error *err)
{
    size_t entries = 1;

    for (const char *at = search; *at; at++)
        entries += *at == ':';
    *paths = (struct strings){arena_alloc(arena, entries, sizeof(char *)), 0};
    if (!paths->items)
        return error_no_memory(err);
    if (strchr(name, '/')) {
        paths->items[paths->count++] = name;
        return 0;
    }
    if (entries * strlen(name) > 16 * MIB)
        return error_errno(err, ENAMETOOLONG, "exec %s", name);
    for (const char *at = search; entries--; at += strcspn(at, ":") + 1) {
        size_t len = strcspn(at, ":");
        if (absolute_only && *at != '/')
            continue;
        const char *dir = len ? arena_copy(arena, at, len) : ".";
        const char *path = dir ? arena_join(arena, dir, '/', name) : NULL;
        if (!path)
            return error_no_memory(err);
        paths->items[paths->count++] = path;
    }
    return 0;
}

/* Returns 1 if found. The request's PATH plays no part: setting it must not take the shell away. */
static int find_shell(struct arena *arena, const char *name, const struct launch *launch,
                      struct strings *found, struct error *err)
{
    const char *searches[] = {"/bin:/usr/bin:/usr/local/bin", env_get(launch->base_env, "PATH")};

    for (size_t i = 0; i < COUNT_OF(searches) && searches[i]; i++) {
        struct strings paths;
        if (expand_path(arena, name, searches[i], true, &paths, err) < 0)
            return -1;
        for (size_t j = 0; j < paths.count; j++) {
            if (access(paths.items[j], X_OK) == 0) {
                *found = (struct strings){paths.items + j, 1};
                return 1;
            }
        }
    }
    return 0;
}

#define BASH_PRELUDE                                                                               \
    "IFS= read -r -d '' -u 3 __execd_script || :; exec 3<&-; eval \"$__execd_script\"; builtin : " \
    "bash"
#define SH_PRELUDE ". /proc/self/fd/3"

/* Returns the argument of -c, or NULL. It is one line where it can be, to keep line numbers true.
 */
static const char *plan_script(struct arena *arena, const struct launch *launch, enum shell shell,
                               struct program *program)
{
    /* The shell has opened its own copy by then. */
    static const char closing[] = "exec 3<&-; ";
    struct bytes command = {launch->command, strlen(launch->command)};
    bool bash = shell == SHELL_BASH;

    if (launch->options.in_session) {
        program->script[0] = command;
        program->script[1] = bash ? session_bash() : session_sh();
        /* An alias holds only from the next line on. */
        if (launch->bare_command)
            return arena_join(arena, bash ? BASH_PRELUDE : SH_PRELUDE, '\n', launch->bare_command);
        return bash ? BASH_PRELUDE "; builtin eval -- \"$__execd_command\""
                    : SH_PRELUDE "; eval \" $__execd_command\"";
    }
    if (command.len < MAX_ARGUMENT_BYTES)
        return command.data;
    program->script[0] = (struct bytes){closing, sizeof closing - 1};
    program->script[1] = command;
    return ". /proc/self/fd/3";
}

static int resolve_shell(struct arena *arena, const struct launch *launch, struct program *program,
                         struct error *err)
{
    const char **argv = arena_alloc(arena, 6, sizeof *argv);
    enum shell wanted = launch->options.shell, shell = wanted ? wanted : SHELL_BASH;

    if (!argv)
        return error_no_memory(err);
    program->argv = argv;
    int found = find_shell(arena, shell_names[shell], launch, &program->paths, err);
    if (found == 0 && wanted)
        return error_set(err, ERROR_NOT_FOUND, "the session's %s has gone", shell_names[shell]);
    if (found == 0)
        found = find_shell(arena, shell_names[shell = SHELL_SH], launch, &program->paths, err);
    if (found == 0)
        return error_set(err, ERROR_NOT_FOUND,
                         "command needs a shell, and there is no bash or sh here; use argv");
    if (launch->options.in_session && shell == SHELL_SH && !proc_usable())
        return error_set(err, ERROR_UNSUPPORTED, "a session needs bash, or else sh and /proc");
    *argv++ = shell_names[shell];
    /* Otherwise SSH_CLIENT in the environment makes it read ~/.bashrc. */
    if (shell == SHELL_BASH)
        *argv++ = "--norc";
    *argv++ = "-c";
    if (*launch->command == '-' || *launch->command == '+')
        *argv++ = "--";
    if (!(*argv = plan_script(arena, launch, shell, program)))
        return error_no_memory(err);
    return found < 0 ? -1 : 0;
}

int program_resolve(struct arena *arena, const struct launch *launch, struct strings env,
                    struct program *program, struct error *err)
{
    const char *search = env_get(env, "PATH");

    if (launch->command)
        return resolve_shell(arena, launch, program, err);
    program->argv = launch->argv.items;
    return expand_path(arena, program->argv[0], search ? search : DEFAULT_PATH,
                       launch->options.absolute_path_only, &program->paths, err);
}

int program_write_script(const struct program *program, struct error *err)
{
    const struct bytes *parts = program->script;
    scoped_fd int fd = memfd_create("execd-command", MFD_CLOEXEC);

    if (fd < 0 || fchmod(fd, 0600) < 0 || fd_write_all(fd, parts[0].data, parts[0].len) < 0 ||
        fd_write_all(fd, parts[1].data, parts[1].len) < 0 || lseek(fd, 0, SEEK_SET) < 0)
        return error_errno(err, errno, "store the command");
    return move_fd(&fd);
}

void program_exec(const struct program *program, const char **env)
{
    int cause = ENOENT;

    for (size_t i = 0; i < program->paths.count; i++) {
        (void)execve(program->paths.items[i], (char *const *)program->argv, (char *const *)env);
        bool elsewhere = errno == ENOENT || errno == ENOTDIR;
        if (program->paths.count == 1 || (!elsewhere && errno != EACCES))
            return;
        /* A folder on PATH that this user cannot enter does not mean that the program is there. */
        if (!elsewhere && access(program->paths.items[i], F_OK) == 0)
            cause = EACCES;
    }
    errno = cause;
}
