#include "execd/base/signals.h"

#include <signal.h>
#include <stdio.h>
#include <strings.h>
#include <sys/syscall.h>

#include "execd/base/codec.h"
#include "execd/base/util.h"

#define NAMED(name) [SIG##name] = #name

static const char *const names[] = {
    NAMED(HUP),  NAMED(INT),  NAMED(QUIT), NAMED(ILL),  NAMED(TRAP),   NAMED(ABRT),
    NAMED(BUS),  NAMED(FPE),  NAMED(KILL), NAMED(USR1), NAMED(SEGV),   NAMED(USR2),
    NAMED(PIPE), NAMED(ALRM), NAMED(TERM), NAMED(CHLD), NAMED(CONT),   NAMED(STOP),
    NAMED(TSTP), NAMED(TTIN), NAMED(TTOU), NAMED(URG),  NAMED(XCPU),   NAMED(XFSZ),
    NAMED(PROF), NAMED(IO),   NAMED(PWR),  NAMED(SYS),  NAMED(VTALRM), NAMED(WINCH),
};

int signal_parse(const char *name)
{
    uint64_t number;

    if (strncasecmp(name, "SIG", 3) == 0)
        name += 3;
    for (size_t i = 1; i < COUNT_OF(names); i++) {
        if (names[i] && strcasecmp(names[i], name) == 0)
            return (int)i;
    }
    return decimal_parse(name, &number) && number < NSIG ? (int)number : 0;
}

const char *signal_name(int number, char name[SIGNAL_NAME_SIZE])
{
    if ((size_t)number < COUNT_OF(names) && names[number])
        (void)snprintf(name, SIGNAL_NAME_SIZE, "SIG%s", names[number]);
    else
        (void)snprintf(name, SIGNAL_NAME_SIZE, "SIG%d", number);
    return name;
}

/* Children inherit ignored signals, even the two that libc keeps for itself and will not reset. */
void signals_reset(void)
{
    static const unsigned long default_action[8];

    for (int signal = 1; signal < NSIG; signal++)
        (void)syscall(SYS_rt_sigaction, signal, default_action, NULL, NSIG / 8);
}
