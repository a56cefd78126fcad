/*
 * A site is a call together with its whole stack. A trial fails the first call that has not been
 * failed before: the first time that a site is reached, in a later trial the second, and so on.
 * Counting per site, unlike counting all calls, does not depend on how threads and processes
 * interleave, and a long loop does not use up the trials.
 *
 * There are no locks, since a keeper may be killed at any point.
 */
#include "plan.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <unwind.h>

#include "execd/base/util.h"

#define MAX_FRAMES 32
#define MAX_SITES 16384
#define PAGE_OFFSET_MASK 0xfff

struct site {
    _Atomic uint64_t hash;
    _Atomic uint32_t trial, reached; /* how often in that trial */
    _Atomic uint32_t failed;         /* the last of those times that has had its turn */
};

/* plan.py mirrors all but the sites. */
struct plan {
    _Atomic uint32_t trial; /* 0 while nothing is to fail */
    uint32_t rounds;        /* how many times in a row a site gets a turn */
    uint32_t shortage;      /* if not 0, only allocations fail, but so many in a row */
    _Atomic uint32_t claimed, fired;
    char story[4096]; /* the program and the call, then a line for each frame */
    struct site sites[MAX_SITES];
};

struct stack {
    char *frames[MAX_FRAMES];
    size_t count;
};

extern char program_start[] __asm__("__executable_start");
extern char program_end[] __asm__("etext");

static struct plan *plan;
static _Thread_local bool spared;
/*
 * These abort or crash when one of their own allocations fails, so calls.c fails their functions as
 * a whole instead.
 */
static struct {
    const char *name;
    uintptr_t start, end;
} fragile[] = {{.name = "/libarchive."}, {.name = "/libseccomp."}};

static int locate_fragile(struct dl_phdr_info *object, size_t size, void *arg)
{
    (void)size;
    (void)arg;

    for (size_t i = 0; i < COUNT_OF(fragile); i++) {
        for (int at = 0; strstr(object->dlpi_name, fragile[i].name) && at < object->dlpi_phnum;
             at++) {
            if (object->dlpi_phdr[at].p_flags & PF_X) {
                fragile[i].start = object->dlpi_addr + object->dlpi_phdr[at].p_vaddr;
                fragile[i].end = fragile[i].start + object->dlpi_phdr[at].p_memsz;
            }
        }
    }
    return 0;
}

__attribute__((constructor)) static void map_plan(void)
{
    const char *path = getenv("FAULT_PLAN");
    int fd = path ? open(path, O_RDWR | O_CLOEXEC) : -1;

    if (fd < 0 || ftruncate(fd, sizeof *plan) < 0)
        abort();
    plan = mmap(NULL, sizeof *plan, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (plan == MAP_FAILED)
        abort();
    (void)close(fd);
    (void)dl_iterate_phdr(locate_fragile, NULL);
}

void plan_spare(bool wanted)
{
    spared = wanted;
}

EARLY bool plan_armed(void)
{
    return plan && plan->trial;
}

static _Unwind_Reason_Code take_frame(struct _Unwind_Context *context, void *arg)
{
    struct stack *stack = arg;

    /* One byte back from a return address is in the call. */
    char *frame = (char *)_Unwind_GetIP(context); // NOLINT(performance-no-int-to-ptr)
    if (frame)
        stack->frames[stack->count++] = frame - 1;
    return stack->count < MAX_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static bool in_program(const char *frame)
{
    return (uintptr_t)frame >= (uintptr_t)program_start &&
           (uintptr_t)frame < (uintptr_t)program_end;
}

static bool in_fragile(const char *frame)
{
    for (size_t i = 0; i < COUNT_OF(fragile); i++) {
        if ((uintptr_t)frame >= fragile[i].start && (uintptr_t)frame < fragile[i].end)
            return true;
    }
    return false;
}

/* Only on the program's behalf: ASan takes a failure in setting up a thread for its own bug. */
static bool may_fail(const struct stack *stack)
{
    /* The first two are plan_fails and the faulty call. */
    for (size_t i = 2; i < stack->count && !in_fragile(stack->frames[i]); i++) {
        if (in_program(stack->frames[i]))
            return true;
    }
    return false;
}

/* Of what is the same in every keeper, wherever it has been loaded. */
static uint64_t hash_of(const struct stack *stack)
{
    uint64_t hash = 1;

    for (size_t i = 0; i < stack->count; i++) {
        uintptr_t at = (uintptr_t)stack->frames[i];
        at = in_program(stack->frames[i]) ? at - (uintptr_t)program_start : at & PAGE_OFFSET_MASK;
        hash = (hash ^ at) * UINT64_C(0x100000001b3);
    }
    return hash ? hash : 1;
}

static struct site *find_site(uint64_t hash)
{
    for (size_t i = 0; i < MAX_SITES; i++) {
        struct site *site = &plan->sites[(hash + i) % MAX_SITES];
        uint64_t there = 0;
        if (atomic_compare_exchange_strong(&site->hash, &there, hash) || there == hash)
            return site;
    }
    abort();
}

static void tell(const char *call, const struct stack *stack)
{
    size_t size = sizeof plan->story;
    size_t len =
        (size_t)snprintf(plan->story, size, "%s %s\n", program_invocation_short_name, call);

    for (size_t i = 2; i < stack->count && len < size; i++) {
        Dl_info object;
        if (dladdr(stack->frames[i], &object))
            len += (size_t)snprintf(plan->story + len, size - len, "%#tx %s\n",
                                    stack->frames[i] - (char *)object.dli_fbase,
                                    in_program(stack->frames[i]) ? "" : object.dli_fname);
    }
}

static bool takes_turn(const char *call, const struct stack *stack, uint32_t trial)
{
    struct site *site = find_site(hash_of(stack));

    if (atomic_exchange(&site->trial, trial) != trial)
        site->reached = 0;
    uint32_t round = ++site->reached;
    if (round <= site->failed || round > plan->rounds || atomic_exchange(&plan->claimed, 1))
        return false;
    site->failed = round;
    tell(call, stack);
    plan->fired++;
    return true;
}

bool plan_fails(const char *call, int errnum, bool allocates)
{
    uint32_t trial = plan->trial;
    struct stack stack = {0};
    int saved = errno;
    bool fails = false;

    if (spared || !trial || (plan->shortage ? !allocates : plan->claimed))
        return false;
    spared = true;
    (void)_Unwind_Backtrace(take_frame, &stack);
    if (may_fail(&stack))
        fails = plan->fired ? plan->fired++ < plan->shortage : takes_turn(call, &stack, trial);
    spared = false;
    errno = fails ? errnum : saved;
    return fails;
}
