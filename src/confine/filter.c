/*
 * A filter lets through what it does not name, and answers with an errno: gVisor cannot kill.
 *
 * Only the daemon's own ABI is let through at all. Others, such as i386 and x32, reach the same
 * things under other names (socketcall, chown32), which a caller's list would miss.
 */
#include "filter.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "execd/base/fd.h"

#ifdef __s390__
#define CLONE_FLAGS_ARGUMENT 1
#else
#define CLONE_FLAGS_ARGUMENT 0
#endif

struct filter {
    int parts;
    struct denied_calls denied;
    struct buf program;
};

/* Calls that libseccomp 2.5 may not know. Since Linux 5.1, new calls are numbered alike everywhere.
 */
static const struct {
    const char *name;
    int after_pidfd_open;
} recent_calls[] = {
    {"cachestat", 17},         {"fchmodat2", 18},
    {"statmount", 23},         {"listmount", 24},
    {"lsm_get_self_attr", 25}, {"lsm_set_self_attr", 26},
    {"lsm_list_modules", 27},  {"mseal", 28},
    {"setxattrat", 29},        {"getxattrat", 30},
    {"listxattrat", 31},       {"removexattrat", 32},
    {"open_tree_attr", 33},    {"file_getattr", 34},
    {"file_setattr", 35},
};

/* Its requests pass no filter, so every filter denies it. */
static const char *const io_uring_calls[] = {"io_uring_setup", "io_uring_enter",
                                             "io_uring_register", NULL};

// clang-format off
static const char *const default_calls[] = {
    /* The kernel and the machine. */
    "acct", "add_key", "adjtimex", "bpf", "clock_adjtime", "clock_adjtime64", "clock_settime",
    "clock_settime64", "delete_module", "fanotify_init", "finit_module", "init_module", "ioperm",
    "iopl", "kexec_file_load", "kexec_load", "keyctl", "open_by_handle_at", "quotactl",
    "quotactl_fd", "reboot", "request_key", "setdomainname", "sethostname", "settimeofday", "stime",
    "swapoff", "swapon", "syslog", "uselib", "userfaultfd", "vhangup",
    /* Mounts and namespaces. */
    "chroot", "fsconfig", "fsmount", "fsopen", "fspick", "mount", "mount_setattr", "move_mount",
    "open_tree", "open_tree_attr", "pivot_root", "setns", "umount", "umount2",
    /* Tracing, and reaching into other processes. */
    "kcmp", "perf_event_open", "pidfd_getfd", "process_madvise", "process_vm_readv",
    "process_vm_writev", "ptrace", NULL};
// clang-format on

struct builder {
    scmp_filter_ctx context;
    int errnum; /* the first */
};

bool filter_find_call(const char *name, int *number)
{
    *number = seccomp_syscall_resolve_name(name);
    for (size_t i = 0; *number < 0 && i < COUNT_OF(recent_calls); i++) {
        if (strcmp(name, recent_calls[i].name) == 0)
            *number = SCMP_SYS(pidfd_open) + recent_calls[i].after_pidfd_open;
    }
    return *number != __NR_SCMP_ERROR;
}

/* `when` may be NULL. Of two rules for all uses of a call, the first stands. */
static void refuse(struct builder *builder, int call, int errnum, const struct scmp_arg_cmp *when)
{
    int result =
        seccomp_rule_add_array(builder->context, SCMP_ACT_ERRNO(errnum), call, when != NULL, when);

    if (result < 0 && (result != -EEXIST || when) && !builder->errnum)
        builder->errnum = -result;
}

static void refuse_masked(struct builder *builder, int call, unsigned argument, uint64_t mask,
                          uint64_t value)
{
    refuse(builder, call, EPERM, &(struct scmp_arg_cmp){argument, SCMP_CMP_MASKED_EQ, mask, value});
}

static void refuse_all(struct builder *builder, const char *const *names)
{
    for (int call; *names; names++) {
        if (filter_find_call(*names, &call))
            refuse(builder, call, EPERM, NULL);
        else
            builder->errnum = EINVAL;
    }
}

static void add_default(struct builder *builder)
{
    static const uint64_t namespaces[] = {CLONE_NEWNS,  CLONE_NEWCGROUP, CLONE_NEWUTS,
                                          CLONE_NEWIPC, CLONE_NEWUSER,   CLONE_NEWPID,
                                          CLONE_NEWNET};

    /* Its flags are in memory, where a filter cannot look. On ENOSYS, libc falls back to clone. */
    refuse(builder, SCMP_SYS(clone3), ENOSYS, NULL);
    refuse_all(builder, default_calls);
    for (size_t i = 0; i < COUNT_OF(namespaces); i++)
        refuse_masked(builder, SCMP_SYS(clone), CLONE_FLAGS_ARGUMENT, namespaces[i], namespaces[i]);
    refuse(builder, SCMP_SYS(unshare), EPERM,
           &(struct scmp_arg_cmp){0, SCMP_CMP_GT, CLONE_FS | CLONE_FILES, 0});
    refuse_masked(builder, SCMP_SYS(unshare), 0, CLONE_NEWTIME, CLONE_NEWTIME);
    /* These type into a terminal. The kernel ignores the upper half of the argument. */
    refuse_masked(builder, SCMP_SYS(ioctl), 1, UINT32_MAX, TIOCSTI);
    refuse_masked(builder, SCMP_SYS(ioctl), 1, UINT32_MAX, TIOCLINUX);
}

static void add_no_network(struct builder *builder)
{
    const struct scmp_arg_cmp other_family = {0, SCMP_CMP_NE, AF_UNIX, 0};

    refuse(builder, SCMP_SYS(socket), EPERM, &other_family);
    refuse(builder, SCMP_SYS(socketpair), EPERM, &other_family);
}

/* The ways to empty a file without opening it for writing. */
static void add_no_truncate(struct builder *builder)
{
    static const char *const by_path[] = {"truncate", "truncate64", "open_by_handle_at", NULL};
    static const uint64_t modes[] = {O_RDONLY, O_WRONLY | O_RDWR};
    const uint64_t mask = O_WRONLY | O_RDWR | O_TRUNC;

    refuse(builder, SCMP_SYS(openat2), ENOSYS, NULL);
    refuse_all(builder, by_path);
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        refuse_masked(builder, SCMP_SYS(open), 1, mask, modes[i] | O_TRUNC);
        refuse_masked(builder, SCMP_SYS(openat), 2, mask, modes[i] | O_TRUNC);
    }
}

/* Returns an errno. */
static int build(const struct filter *filter, int fd)
{
    struct builder builder = {seccomp_init(SCMP_ACT_ALLOW), 0};

    if (!builder.context)
        return ENOMEM;
    builder.errnum =
        -seccomp_attr_set(builder.context, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(ENOSYS));
    /* A search tree. The kernel runs a new filter once for every call, to learn which it allows. */
    (void)seccomp_attr_set(builder.context, SCMP_FLTATR_CTL_OPTIMIZE, 2);
    if (filter->parts & FILTER_DEFAULT)
        add_default(&builder);
    if (filter->parts & FILTER_NO_NETWORK)
        add_no_network(&builder);
    if (filter->parts & FILTER_NO_TRUNCATE)
        add_no_truncate(&builder);
    refuse_all(&builder, io_uring_calls);
    for (int i = 0; i < filter->denied.count; i++)
        refuse(&builder, filter->denied.numbers[i], EPERM, NULL);
    if (!builder.errnum)
        builder.errnum = -seccomp_export_bpf(builder.context, fd);
    seccomp_release(builder.context);
    return builder.errnum;
}

static int compile(struct filter *filter, struct error *err)
{
    /* Before 2.6, libseccomp exports only to a descriptor. */
    scoped_fd int fd = memfd_create("execd-filter", MFD_CLOEXEC);
    int errnum = fd < 0 ? errno : build(filter, fd);

    if (errnum || lseek(fd, 0, SEEK_SET) < 0)
        return error_errno(err, errnum ? errnum : errno, "compile a seccomp filter");
    return fd_read_all(fd, BPF_MAXINSNS * sizeof(struct sock_filter), &filter->program, err);
}

static void filter_free(struct filter *filter)
{
    if (filter)
        buf_done(&filter->program);
    free(filter);
}

static bool matches(const struct filter *filter, int parts, const struct denied_calls *denied)
{
    return filter && filter->parts == parts && memcmp(&filter->denied, denied, sizeof *denied) == 0;
}

int filter_get(struct filter_cache *cache, int parts, const struct denied_calls *denied,
               struct bytes *program, struct error *err)
{
    size_t at = 0;

    while (at < CACHED_FILTERS - 1 && !matches(cache->recent[at], parts, denied))
        at++;
    struct filter *filter = cache->recent[at];
    if (!matches(filter, parts, denied)) {
        if (!(filter = malloc(sizeof *filter)))
            return error_no_memory(err);
        *filter = (struct filter){parts, *denied, {0}};
        if (compile(filter, err) < 0) {
            filter_free(filter);
            return -1;
        }
        filter_free(cache->recent[at]);
    }
    memmove(cache->recent + 1, cache->recent, at * sizeof(struct filter *));
    cache->recent[0] = filter;
    *program = (struct bytes){filter->program.data, filter->program.len};
    return 0;
}

void filter_cache_done(struct filter_cache *cache)
{
    for (size_t i = 0; i < CACHED_FILTERS; i++)
        filter_free(cache->recent[i]);
}

int filter_install(struct bytes program)
{
    struct sock_fprog code = {(unsigned short)(program.len / sizeof(struct sock_filter)),
                              (struct sock_filter *)program.data};

    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &code, 0, 0);
}
