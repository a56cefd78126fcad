/*
 * What the confinement tests run, as one static program that works in any root.
 *
 *   call NAME [ARG...]  makes a system call, and prints "ok" or the errno's name
 *   i386, x32           the same for getpid through that ABI
 *   hog MIB             touches that much memory, prints "held" and exits
 *   brood N MIB         forks N children that each hold that much, and waits for them
 *   share N MIB         holds that much, and forks N children that share it, for half a second
 *   forks N             starts up to N sleeping children, prints how many, and ends them
 *   threads N           starts N threads, each as soon as there is room, and sleeps
 *   spin MS             keeps a CPU busy for that long, and prints the CPU time that it got
 *   serve N             answers HTTP in each family, holds N connections, and prints its ports
 *   bomb                forks without end, into new sessions; only under a limit on pids
 *   without-WHAT CMD    runs the command as on a kernel that lacks clone3, filters, netlink or
 *                       tmpfile; or, for randomness, on one whose getrandom changes nothing
 */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

// clang-format off
#define CALL(name) {#name, SYS_##name}
static const struct {
    const char *name;
    long number;
} calls[] = {
    CALL(bpf), CALL(chroot), CALL(clone), CALL(clone3), CALL(delete_module), CALL(fsopen),
    CALL(getppid), CALL(io_uring_setup), CALL(ioctl), CALL(keyctl), CALL(mkdirat), CALL(mount),
    CALL(openat), CALL(openat2), CALL(perf_event_open), CALL(pidfd_getfd), CALL(process_vm_readv),
    CALL(ptrace), CALL(setns), CALL(socket), CALL(socketpair), CALL(truncate), CALL(umount2),
    CALL(unshare), {"open_tree_attr", SYS_pidfd_open + 33},
};
// clang-format on

static long number(const char *text)
{
    return strtol(text, NULL, 0);
}

static int show(long result)
{
    return puts(result >= 0 ? "ok" : strerrorname_np(errno)) < 0;
}

static int call(int count, char **words)
{
    long args[6] = {0};

    for (int i = 1; i < count && i <= 6; i++)
        args[i - 1] = strchr("-0123456789", *words[i]) ? number(words[i]) : (long)words[i];
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
        if (strcmp(calls[i].name, *words) == 0)
            return show(
                syscall(calls[i].number, args[0], args[1], args[2], args[3], args[4], args[5]));
    }
    return 2;
}

static int foreign_getpid(const char *abi)
{
#ifdef __x86_64__
    long result = 20;

    if (strcmp(abi, "x32") == 0)
        return show(syscall(0x40000000 | SYS_getpid));
    __asm__ volatile("int $0x80" : "+a"(result) : : "r8", "r9", "r10", "r11", "memory");
    errno = (int)-result;
    return show(result);
#else
    return printf("%s is x86's\n", abi) > 0;
#endif
}

static void hold(long mib)
{
    size_t bytes = (size_t)mib << 20;
    char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (memory == MAP_FAILED)
        _exit(3);
    memset(memory, 1, bytes);
}

static int brood(long children, long mib_each, long lasting_ms)
{
    for (long i = 0; i < children; i++) {
        if (fork() != 0)
            continue;
        if (mib_each)
            hold(mib_each);
        (void)usleep((useconds_t)lasting_ms * 1000);
        _exit(0);
    }
    while (wait(NULL) > 0)
        ;
    return 0;
}

static int forks(long most)
{
    long made = 0;

    for (pid_t pid; made < most && (pid = fork()) >= 0; made++) {
        if (pid == 0)
            _exit(pause());
    }
    (void)signal(SIGTERM, SIG_IGN);
    (void)kill(0, SIGTERM);
    while (wait(NULL) > 0)
        ;
    return printf("%ld\n", made) < 0;
}

static void *rest(void *arg)
{
    (void)pause();
    return arg;
}

static int threads(long count)
{
    for (pthread_t thread; count--;) {
        while (pthread_create(&thread, NULL, rest, NULL) != 0)
            (void)usleep(1000);
    }
    return pause();
}

static long milliseconds(clockid_t clock)
{
    struct timespec now;

    (void)clock_gettime(clock, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static int spin(long lasting_ms)
{
    for (long end = milliseconds(CLOCK_MONOTONIC) + lasting_ms;
         milliseconds(CLOCK_MONOTONIC) < end;)
        ;
    return printf("%ld\n", milliseconds(CLOCK_PROCESS_CPUTIME_ID)) < 0;
}

_Noreturn static void bomb(void)
{
    (void)signal(SIGTERM, SIG_IGN);
    for (;;) {
        pid_t pid = fork();
        if (pid == 0)
            (void)setsid();
        if (pid < 0)
            (void)usleep(10000);
    }
}

/* Refuses a call whose argument of that index, under the mask, has the value. */
static int run_without(unsigned call_number, unsigned index, unsigned mask, unsigned value,
                       char **command)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call_number, 0, 4),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args) + 8UL * index),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, mask),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (call_number == SYS_getrandom ? 0 : ENOSYS)),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof code / sizeof *code, code};

    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0)
        (void)execv(*command, command);
    return show(-1) + 1;
}

/* The port has the same place in both kinds of address. */
static int bind_any_port(int type, const char *host, struct sockaddr_in6 *address)
{
    int family = strchr(host, ':') ? AF_INET6 : AF_INET, fd = socket(family, type, 0);
    socklen_t size = sizeof *address;

    *address = (struct sockaddr_in6){.sin6_family = (sa_family_t)family};
    (void)inet_pton(family, host,
                    family == AF_INET ? (void *)&address->sin6_flowinfo : &address->sin6_addr);
    if (bind(fd, (struct sockaddr *)address, size) < 0 ||
        getsockname(fd, (struct sockaddr *)address, &size) < 0 ||
        (type == SOCK_STREAM && listen(fd, 64) < 0))
        err(1, "bind %s", host);
    (void)printf("%u ", ntohs(address->sin6_port));
    return fd;
}

static int serve(long connections)
{
    static const char *const hosts[] = {"127.0.0.1", "::1", "::"};
    struct pollfd listeners[3];
    struct sockaddr_in6 addresses[4];
    struct rlimit files;
    char request[4096];

    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        (void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    for (int i = 0; i < 3; i++)
        listeners[i] =
            (struct pollfd){bind_any_port(SOCK_STREAM, hosts[i], &addresses[i]), POLLIN, 0};
    (void)bind_any_port(SOCK_DGRAM, "127.0.0.1", &addresses[3]);
    while (connections--) {
        if (connect(socket(AF_INET, SOCK_STREAM, 0), (struct sockaddr *)addresses,
                    sizeof(struct sockaddr_in)) < 0 ||
            accept(listeners[0].fd, NULL, NULL) < 0)
            err(1, "connect");
    }
    (void)puts("");
    (void)fflush(stdout);
    while (poll(listeners, 3, -1) > 0) {
        int i = listeners[0].revents ? 0 : listeners[1].revents ? 1 : 2;
        int fd = accept(listeners[i].fd, NULL, NULL);
        if (read(fd, request, sizeof request) > 0)
            (void)dprintf(fd, "HTTP/1.0 200 OK\r\n\r\n%s", hosts[i]);
        (void)close(fd);
    }
    return 1;
}

int main(int argc, char **argv)
{
    const char *what = argc > 1 ? argv[1] : "";
    long first = argc > 2 ? number(argv[2]) : 0, second = argc > 3 ? number(argv[3]) : 0;

    if (strcmp(what, "call") == 0 && argc > 2)
        return call(argc - 2, argv + 2);
    if (strcmp(what, "i386") == 0 || strcmp(what, "x32") == 0)
        return foreign_getpid(what);
    if (strcmp(what, "hog") == 0) {
        hold(first);
        return puts("held") < 0;
    }
    if (strcmp(what, "brood") == 0)
        return brood(first, second, 2000);
    if (strcmp(what, "share") == 0) {
        hold(second);
        return brood(first, 0, 500);
    }
    if (strcmp(what, "bomb") == 0)
        bomb();
    if (strcmp(what, "without-clone3") == 0 && argc > 2)
        return run_without(SYS_clone3, 0, 0, 0, argv + 2);
    if (strcmp(what, "without-tmpfile") == 0 && argc > 2)
        return run_without(SYS_openat, 2, O_TMPFILE, O_TMPFILE, argv + 2);
    if (strcmp(what, "without-filters") == 0 && argc > 2)
        return run_without(SYS_prctl, 0, ~0U, PR_SET_SECCOMP, argv + 2);
    if (strcmp(what, "without-netlink") == 0 && argc > 2)
        return run_without(SYS_socket, 0, ~0U, AF_NETLINK, argv + 2);
    /* Only the daemon's own call, with GRND_INSECURE: libc would ask again for ever. */
    if (strcmp(what, "without-randomness") == 0 && argc > 2)
        return run_without(SYS_getrandom, 2, ~0U, 4, argv + 2);
    if (strcmp(what, "serve") == 0)
        return serve(first);
    if (strcmp(what, "forks") == 0)
        return forks(first);
    if (strcmp(what, "threads") == 0)
        return threads(first);
    return strcmp(what, "spin") == 0 ? spin(first) : 2;
}
