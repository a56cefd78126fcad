#include "heritage.h"

#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "execd/base/util.h"

#define IOPRIO_OF_PROCESS 1

/* No member leaves padding, so two of these compare as bytes. */
struct heritage {
    struct rlimit limits[RLIM_NLIMITS];
    cpu_set_t cpus;
    long nice, scheduler, io_priority;
    char oom_score[8];
};

static struct heritage original;

/* What cannot be read stays zero, and so compares equal. */
static void read_heritage(struct heritage *heritage)
{
    scoped_fd int oom = open("/proc/self/oom_score_adj", O_RDONLY | O_CLOEXEC);

    *heritage = (struct heritage){.nice = getpriority(PRIO_PROCESS, 0),
                                  .scheduler = syscall(SYS_sched_getscheduler, 0),
                                  .io_priority = syscall(SYS_ioprio_get, IOPRIO_OF_PROCESS, 0)};
    for (int resource = 0; resource < RLIM_NLIMITS; resource++)
        (void)getrlimit(resource, &heritage->limits[resource]);
    (void)sched_getaffinity(0, sizeof heritage->cpus, &heritage->cpus);
    if (oom >= 0 && read(oom, heritage->oom_score, sizeof heritage->oom_score) < 0)
        heritage->oom_score[0] = '\0';
}

void heritage_note(void)
{
    read_heritage(&original);
}

bool heritage_changed(void)
{
    struct heritage now;

    read_heritage(&now);
    return memcmp(&now, &original, sizeof now) != 0;
}
