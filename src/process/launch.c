/* The format: a header, then strings ended by NUL. Both ends are the same binary. */
#include "launch.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "execd/base/fd.h"

struct header {
    struct launch_options options;
    size_t argv_count, base_env_count, env_count;
};

/* None of the optional strings can be empty, so that stands for NULL. */
static void put_string(struct buf *out, const char *string)
{
    buf_add_string(out, string ? string : "");
    buf_add_char(out, '\0');
}

static void put_strings(struct buf *out, struct strings strings)
{
    for (size_t i = 0; i < strings.count; i++)
        put_string(out, strings.items[i]);
}

int launch_encode(const struct process_spec *spec, const char *cwd, const struct launch_base *base,
                  struct error *err)
{
    scoped_buf struct buf out = {0};
    struct header header;

    memset(&header, 0, sizeof header);
    header.options.open_files = base->open_files;
    header.options.wants_stdin = spec->stdin_open || spec->input.len;
    header.options.keep_account_env = spec->keep_account_env;
    header.options.absolute_path_only = spec->absolute_path_only;
    header.argv_count = spec->argv.count;
    header.base_env_count = base->env.count;
    header.env_count = spec->env.count;

    buf_add(&out, &header, sizeof header);
    put_strings(&out, spec->argv);
    put_strings(&out, base->env);
    put_strings(&out, spec->env);
    put_string(&out, cwd);
    put_string(&out, spec->user);
    put_string(&out, spec->command);
    if (out.failed)
        return error_no_memory(err);

    scoped_fd int fd = memfd_create("execd-launch", MFD_CLOEXEC);
    if (fd < 0 || fd_write_all(fd, out.data, out.len) < 0)
        return error_errno(err, errno, "pass the spec to a keeper");
    return move_fd(&fd);
}

static const char *take_string(const char **at)
{
    const char *string = *at;

    *at += strlen(string) + 1;
    return string;
}

static const char *take_optional(const char **at)
{
    const char *string = take_string(at);

    return *string ? string : NULL;
}

static bool take_strings(struct arena *arena, const char **at, size_t count, struct strings *out)
{
    *out = (struct strings){arena_alloc(arena, count + 1, sizeof(char *)), count};
    for (size_t i = 0; out->items && i < count; i++)
        out->items[i] = take_string(at);
    return out->items;
}

int launch_decode(struct arena *arena, int fd, struct launch *launch, struct error *err)
{
    struct stat info;
    struct header header;

    if (fstat(fd, &info) < 0)
        return error_errno(err, errno, "receive the spec");
    void *mapping = mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (mapping == MAP_FAILED)
        return error_errno(err, errno, "map the spec");
    launch->mapping = mapping;
    launch->mapping_bytes = (size_t)info.st_size;

    memcpy(&header, mapping, sizeof header);
    launch->options = header.options;
    const char *at = (const char *)mapping + sizeof header;
    if (!take_strings(arena, &at, header.argv_count, &launch->argv) ||
        !take_strings(arena, &at, header.base_env_count, &launch->base_env) ||
        !take_strings(arena, &at, header.env_count, &launch->env))
        return error_no_memory(err);
    launch->cwd = take_optional(&at);
    launch->user = take_optional(&at);
    launch->command = take_optional(&at);
    return 0;
}

void launch_done(struct launch *launch)
{
    if (launch->mapping)
        (void)munmap(launch->mapping, launch->mapping_bytes);
    launch->mapping = NULL;
}
