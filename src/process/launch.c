/*
 * The format: the struct itself, whose pointers mean nothing at the other end; the filter; then
 * strings ended by NUL. Both ends are the same binary.
 */
#include "launch.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "execd/base/fd.h"

#define AT(member) offsetof(struct launch, member)

static const size_t lists[] = {AT(argv), AT(base_env), AT(env), AT(cage.write_paths),
                               AT(cage.policy_paths)};
/* None of these can be empty, so that stands for NULL. */
static const size_t texts[] = {AT(cwd),
                               AT(command),
                               AT(bare_command),
                               AT(cage.users.user),
                               AT(cage.users.ceiling),
                               AT(cage.homes[LIMIT_MEMORY].path),
                               AT(cage.homes[LIMIT_CPU].path),
                               AT(cage.homes[LIMIT_PIDS].path)};

static const size_t descriptors[START_FD_COUNT - 1] = {AT(cage.policy_ruleset), AT(state_fd)};

static void put_string(struct buf *out, const char *string)
{
    buf_add_string(out, string ? string : "");
    buf_add_char(out, '\0');
}

int launch_encode(const struct launch *launch, struct error *err)
{
    scoped_buf struct buf out = {0};
    const char *base = (const char *)launch;

    /* Growing step by step would cost musl a mapping for each. */
    (void)buf_reserve(&out, sizeof *launch + strings_bytes(launch->base_env) + KIB);
    buf_add(&out, launch, sizeof *launch);
    buf_add(&out, launch->cage.filter.data, launch->cage.filter.len);
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        const struct strings *list = (const struct strings *)(base + lists[i]);
        for (size_t j = 0; j < list->count; j++)
            put_string(&out, list->items[j]);
    }
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        put_string(&out, *(const char *const *)(base + texts[i]));
    if (out.failed)
        return error_no_memory(err);

    scoped_fd int fd = memfd_create("execd-launch", MFD_CLOEXEC);
    if (fd < 0 || fd_write_all(fd, out.data, out.len) < 0)
        return error_errno(err, errno, "pass the spec to a keeper");
    return move_fd(&fd);
}

void launch_list_fds(const struct launch *launch, int encoded, int fds[START_FD_COUNT])
{
    size_t count = 0;

    fds[count++] = encoded;
    for (size_t i = 0; i < COUNT_OF(descriptors); i++) {
        int fd = *(const int *)((const char *)launch + descriptors[i]);
        if (fd >= 0)
            fds[count++] = fd;
    }
    while (count < START_FD_COUNT)
        fds[count++] = -1;
}

static const char *take_string(const char **at)
{
    const char *string = *at;

    *at += strlen(string) + 1;
    return string;
}

int launch_decode(struct arena *arena, const int fds[START_FD_COUNT], struct launch *launch,
                  struct error *err)
{
    char *base = (char *)launch;
    int fd = *fds++;
    struct stat info;

    if (fstat(fd, &info) < 0)
        return error_errno(err, errno, "receive the spec");
    void *mapping = mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (mapping == MAP_FAILED)
        return error_errno(err, errno, "map the spec");
    memcpy(launch, mapping, sizeof *launch);
    launch->mapping = mapping;
    launch->mapping_bytes = (size_t)info.st_size;
    for (size_t i = 0; i < COUNT_OF(descriptors); i++) {
        int *wanted = (int *)(base + descriptors[i]);
        /* A keeper that is out of descriptors loses those that it is sent, silently. */
        if (*wanted >= 0 && (*wanted = *fds++) < 0)
            return error_errno(err, EMFILE, "receive the spec's descriptors");
    }

    launch->cage.filter.data = (const char *)mapping + sizeof *launch;
    const char *at = launch->cage.filter.data + launch->cage.filter.len;
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        struct strings *list = (struct strings *)(base + lists[i]);
        if (!(list->items = arena_alloc(arena, list->count + 1, sizeof(char *))))
            return error_no_memory(err);
        for (size_t j = 0; j < list->count; j++)
            list->items[j] = take_string(&at);
    }
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        const char *text = take_string(&at);
        *(const char **)(base + texts[i]) = *text ? text : NULL;
    }
    return 0;
}

void launch_done(struct launch *launch)
{
    if (launch->mapping)
        (void)munmap(launch->mapping, launch->mapping_bytes);
    launch->mapping = NULL;
}
