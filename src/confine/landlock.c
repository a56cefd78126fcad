#include "landlock.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/syscall.h>

/* Newer than some systems' headers. */
#define ACCESS_REFER (UINT64_C(1) << 13)
#define ACCESS_TRUNCATE (UINT64_C(1) << 14)
#define REFER_VERSION 2
#define TRUNCATE_VERSION 3

#define FILE_RIGHTS (LANDLOCK_ACCESS_FS_WRITE_FILE | ACCESS_TRUNCATE)
/* A node for the disk, made in a writable folder, would open all of it. */
#define DEVICE_RIGHTS (LANDLOCK_ACCESS_FS_MAKE_CHAR | LANDLOCK_ACCESS_FS_MAKE_BLOCK)

static const char *const harmless_devices[] = {"/dev/null",    "/dev/zero", "/dev/full",
                                               "/dev/random",  "/dev/tty",  "/dev/ptmx",
                                               "/dev/urandom", "/dev/pts"};

static long version(void)
{
    return syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
}

bool landlock_sees_truncate(void)
{
    return version() >= TRUNCATE_VERSION;
}

static uint64_t write_rights(long abi)
{
    return LANDLOCK_ACCESS_FS_WRITE_FILE | LANDLOCK_ACCESS_FS_REMOVE_DIR |
           LANDLOCK_ACCESS_FS_REMOVE_FILE | LANDLOCK_ACCESS_FS_MAKE_DIR |
           LANDLOCK_ACCESS_FS_MAKE_REG | LANDLOCK_ACCESS_FS_MAKE_SOCK |
           LANDLOCK_ACCESS_FS_MAKE_FIFO | LANDLOCK_ACCESS_FS_MAKE_SYM | DEVICE_RIGHTS |
           (abi >= REFER_VERSION ? ACCESS_REFER : 0) |
           (abi >= TRUNCATE_VERSION ? ACCESS_TRUNCATE : 0);
}

/* Returns -1 with errno set. */
static int allow(int ruleset, const char *path, uint64_t rights)
{
    scoped_fd int fd = open(path, O_PATH | O_CLOEXEC);
    struct stat info;

    if (fd < 0 || fstat(fd, &info) < 0)
        return -1;
    struct landlock_path_beneath_attr rule = {S_ISDIR(info.st_mode) ? rights : rights & FILE_RIGHTS,
                                              fd};
    return (int)syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
}

int landlock_ruleset(struct strings paths, struct error *err)
{
    long abi = version();
    uint64_t rights = write_rights(abi);
    struct landlock_ruleset_attr handled = {.handled_access_fs = rights};
    scoped_fd int ruleset =
        abi < 0 ? -1 : (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);

    if (ruleset < 0)
        return error_errno(err, errno, "the kernel offers no Landlock");
    /* A sandbox may lack any of them. */
    for (size_t i = 0; i < COUNT_OF(harmless_devices); i++)
        (void)allow(ruleset, harmless_devices[i], rights & FILE_RIGHTS);
    for (size_t i = 0; i < paths.count; i++) {
        if (allow(ruleset, paths.items[i], rights & ~DEVICE_RIGHTS) < 0) {
            error_record_errno(err, errno, "open %s", paths.items[i]);
            err->code = ERROR_SPAWN_FAILED;
            return -1;
        }
    }
    return move_fd(&ruleset);
}

int landlock_enter(int ruleset)
{
    return (int)syscall(SYS_landlock_restrict_self, ruleset, 0);
}
