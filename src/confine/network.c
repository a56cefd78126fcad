#include "network.h"

#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "execd/base/util.h"

int network_isolate(void)
{
    struct ifreq loopback = {.ifr_name = "lo"};

    if (unshare(CLONE_NEWNET) < 0)
        return -1;
    scoped_fd int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || ioctl(fd, SIOCGIFFLAGS, &loopback) < 0)
        return -1;
    loopback.ifr_flags |= IFF_UP;
    return ioctl(fd, SIOCSIFFLAGS, &loopback);
}
