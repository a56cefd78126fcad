#include "heritage.h"

#include <sched.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "execd/confine/oom_score.h"

#define IOPRIO_OF_PROCESS 1

/* No member leaves padding, so two of these compare as bytes. */
struct heritage {
    struct rlimit limits[RLIM_NLIMITS];
    cpu_set_t cpus;
    long nice, scheduler, io_priority, oom_score;
};

static struct heritage original;
static struct oom_score oom_score;

/* What cannot be read stays zero, and so compares equal. */
static void read_heritage(struct heritage *heritage)
{
    *heritage = (struct heritage){.oom_score = oom_score_read(&oom_score),
                                  .nice = getpriority(PRIO_PROCESS, 0),
                                  .scheduler = syscall(SYS_sched_getscheduler, 0),
                                  .io_priority = syscall(SYS_ioprio_get, IOPRIO_OF_PROCESS, 0)};
    for (int resource = 0; resource < RLIM_NLIMITS; resource++)
        (void)getrlimit(resource, &heritage->limits[resource]);
    (void)sched_getaffinity(0, sizeof heritage->cpus, &heritage->cpus);
}

void heritage_note(void)
{
    oom_score_open(&oom_score);
    read_heritage(&original);
}

void heritage_raise_oom_score(bool raised)
{
    oom_score_raise(&oom_score, raised ? OOM_RAISE_COMMAND : 0);
}

bool heritage_changed(void)
{
    struct heritage now;

    read_heritage(&now);
    return memcmp(&now, &original, sizeof now) != 0;
}
