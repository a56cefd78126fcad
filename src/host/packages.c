#include "execd/host/packages.h"

#include <fcntl.h>
#include <stdio.h>

#include "execd/base/util.h"

static const struct {
    const char *program, *database;
} managers[] = {
    {"apt-get", "/var/lib/dpkg"},  {"apk", "/lib/apk/db"},  {"dnf", "/var/lib/rpm"},
    {"microdnf", "/var/lib/rpm"},  {"yum", "/var/lib/rpm"}, {"zypper", "/var/lib/rpm"},
    {"pacman", "/var/lib/pacman"},
};

static bool is_installed(const char *program)
{
    static const char *const folders[] = {"/usr/bin", "/usr/sbin", "/bin", "/sbin"};
    char path[64];

    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        (void)snprintf(path, sizeof path, "%s/%s", folders[i], program);
        if (access(path, X_OK) == 0)
            return true;
    }
    return false;
}

bool packages_installable(void)
{
    for (size_t i = 0; i < COUNT_OF(managers); i++) {
        if (access(managers[i].database, W_OK) == 0 && is_installed(managers[i].program))
            return true;
    }
    return false;
}
