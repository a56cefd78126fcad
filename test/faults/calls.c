/*
 * The calls that can be made to fail, each with an error that the kernel or libc can really give.
 * A definition in the program comes before those of ASan and libc, for every library too, so what
 * libevent, cJSON, zlib, libcap and libc allocate is covered. Commands do not inherit it.
 *
 * The assembler names keep these apart from the declarations in libc's headers.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stddef.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "plan.h"

// NOLINTBEGIN(bugprone-macro-parentheses)
/* Not by dlsym, which may allocate. */
#define ALLOCATOR(name, parameters, arguments)                                                     \
    void *next_##name parameters __asm__("__interceptor_" #name);                                  \
    void *faulty_##name parameters __asm__(#name);                                                 \
    EARLY void *faulty_##name parameters                                                           \
    {                                                                                              \
        return plan_armed() && plan_fails(#name, ENOMEM, true) ? NULL : next_##name arguments;     \
    }

/*
 * Integers and pointers are passed alike, in registers, on every platform that has ASan and that
 * we build for. So one list of arguments serves every call, variadic or not.
 */
#define WORDS long a, long b, long c, long d, long e, long f
#define CALL_IF(name, errnum, failure, condition)                                                  \
    long faulty_##name(WORDS) __asm__(#name);                                                      \
    EARLY long faulty_##name(WORDS)                                                                \
    {                                                                                              \
        static long (*_Atomic next)(WORDS);                                                        \
        if (plan_armed() && (condition) && plan_fails(#name, errnum, false))                       \
            return failure;                                                                        \
        if (!next)                                                                                 \
            next = (long (*)(WORDS))dlsym(RTLD_NEXT, #name);                                       \
        return next(a, b, c, d, e, f);                                                             \
    }
/* glibc crashes if an allocation fails while it reads nsswitch.conf, so these fail as a whole. */
#define LOOKUP(name, failure)                                                                      \
    long faulty_##name(WORDS) __asm__(#name);                                                      \
    long faulty_##name(WORDS)                                                                      \
    {                                                                                              \
        if (plan_armed() && plan_fails(#name, ENOMEM, true))                                       \
            return failure;                                                                        \
        plan_spare(true);                                                                          \
        long result = ((long (*)(WORDS))dlsym(RTLD_NEXT, #name))(a, b, c, d, e, f);                \
        plan_spare(false);                                                                         \
        return result;                                                                             \
    }
// NOLINTEND(bugprone-macro-parentheses)
#define CALL(name, errnum) CALL_IF(name, errnum, -1, true)

static unsigned type_of(long fd)
{
    struct statx info;

    return statx((int)fd, "", AT_EMPTY_PATH, STATX_TYPE, &info) == 0 ? info.stx_mode & S_IFMT : 0;
}

// clang-format off
ALLOCATOR(malloc, (size_t size), (size))
ALLOCATOR(calloc, (size_t count, size_t size), (count, size))
ALLOCATOR(realloc, (void *old, size_t size), (old, size))
ALLOCATOR(strdup, (const char *text), (text))
ALLOCATOR(strndup, (const char *text, size_t len), (text, len))
CALL(mmap, ENOMEM)
LOOKUP(getpwnam_r, ENOMEM)
LOOKUP(getpwuid_r, ENOMEM)
LOOKUP(getgrnam_r, ENOMEM)
LOOKUP(getgrgid_r, ENOMEM)
LOOKUP(getgrouplist, -1)
CALL_IF(archive_entry_new, ENOMEM, 0, true)
CALL_IF(archive_read_new, ENOMEM, 0, true)
CALL_IF(archive_write_new, ENOMEM, 0, true)
CALL_IF(seccomp_init, ENOMEM, 0, true)
CALL_IF(seccomp_rule_add_array, ENOMEM, -ENOMEM, true)
CALL_IF(seccomp_export_bpf, ENOMEM, -ENOMEM, true)

CALL(open, ENFILE)
CALL(openat, ENFILE)
CALL(mkostemp, ENFILE)
CALL(memfd_create, ENFILE)
CALL(pipe2, ENFILE)
CALL(eventfd, ENFILE)
CALL(signalfd, ENFILE)
CALL(inotify_init1, ENFILE)
CALL(socket, ENFILE)
CALL(socketpair, ENFILE)
CALL(accept4, ENFILE)
CALL_IF(fopen, ENFILE, 0, true)
CALL_IF(opendir, ENFILE, 0, true)
CALL_IF(fcntl, EMFILE, -1, (int)b == F_DUPFD_CLOEXEC)

/* Pipes, signalfds and the like have nothing that could fail a read. */
CALL_IF(read, EIO, -1, type_of(a) == S_IFREG)
CALL(pread, EIO)
CALL_IF(readdir, EIO, 0, true)
CALL(readlink, EIO)
CALL(readlinkat, EIO)
CALL(stat, EIO)
CALL(lstat, EIO)
CALL(fstat, EIO)
CALL(fstatat, EIO)
CALL(flistxattr, EIO)
CALL(fgetxattr, EIO)
CALL(sendfile, EIO)
CALL_IF(syscall, EIO, -1, a == SYS_getdents64 || a == SYS_renameat2 || a == SYS_faccessat2)

/* Not the single byte by which libevent passes on a signal: nobody is told if that fails. */
CALL_IF(write, type_of(a) == S_IFREG ? ENOSPC : ENOMEM, -1,
        type_of(a) == S_IFREG || (type_of(a) == S_IFIFO && c > 1))
CALL(pwrite, ENOSPC)
CALL(fallocate, ENOSPC)
CALL(mkdir, ENOSPC)
CALL(mkdirat, ENOSPC)
CALL(mknodat, ENOSPC)
CALL(linkat, ENOSPC)
CALL(symlinkat, ENOSPC)
CALL(renameat, ENOSPC)
CALL(fsetxattr, ENOSPC)
CALL(ftruncate, EIO)
CALL(fsync, EIO)
CALL(syncfs, EIO)
CALL(unlinkat, EIO)
CALL(chmod, EIO)
CALL(fchmod, EIO)
CALL(fchownat, EIO)
CALL(futimens, EIO)
CALL(utimensat, EIO)
CALL(flock, ENOLCK)
CALL(inotify_add_watch, ENOSPC)

CALL(connect, EADDRNOTAVAIL)
CALL(send, ENOBUFS)
CALL(sendmsg, ENOBUFS)
CALL(recv, ENOMEM)
CALL_IF(epoll_ctl, ENOSPC, -1, (int)b == EPOLL_CTL_ADD)

CALL_IF(posix_spawn, EAGAIN, EAGAIN, true)
CALL_IF(pthread_create, EAGAIN, EAGAIN, true)
CALL(chdir, EIO)
CALL(execve, ENOMEM)
