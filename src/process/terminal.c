#include "terminal.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <termios.h>

#define CONTROL_D 4

int terminal_resize(int master, struct terminal_size size)
{
    struct winsize window = {.ws_row = (unsigned short)size.rows,
                             .ws_col = (unsigned short)size.cols};

    return ioctl(master, TIOCSWINSZ, &window);
}

static int open_slave(int master)
{
    char path[64];
    int errnum = unlockpt(master) < 0 ? errno : ptsname_r(master, path, sizeof path);

    errno = errnum;
    return errnum ? -1 : open(path, O_RDWR | O_NOCTTY | O_CLOEXEC);
}

int terminal_open(struct terminal_size size, int *master, int *slave, struct error *err)
{
    scoped_fd int ours = open("/dev/ptmx", O_RDWR | O_NOCTTY | O_CLOEXEC);
    scoped_fd int theirs = ours < 0 ? -1 : open_slave(ours);
    struct termios modes;

    if (theirs < 0 && errno == ENOSPC)
        return error_set(err, ERROR_BUSY, "the kernel has no terminal left (kernel.pty.max)");
    bool made = theirs >= 0 && tcgetattr(theirs, &modes) == 0;
    /* Without it, erasing a character would take only its last byte. */
    if (made)
        modes.c_iflag |= IUTF8;
    if (!made || tcsetattr(theirs, TCSANOW, &modes) < 0 || terminal_resize(ours, size) < 0) {
        error_record_errno(err, errno, "open a terminal from /dev/ptmx and /dev/pts");
        error_recode(err, ERROR_UNSUPPORTED);
        return -1;
    }
    *master = move_fd(&ours);
    *slave = move_fd(&theirs);
    return 0;
}

pid_t terminal_foreground(int master)
{
    pid_t group = tcgetpgrp(master);

    return max_of(group, 0);
}

size_t terminal_end_keys(int slave, char last, char keys[2])
{
    struct termios modes = {0};
    bool known = tcgetattr(slave, &modes) == 0 && modes.c_cc[VEOF];

    keys[0] = keys[1] = (char)(known ? modes.c_cc[VEOF] : CONTROL_D);
    /* In the middle of a line, the first only hands that line over. */
    return (modes.c_lflag & ICANON) && last != '\n' && last != '\r' && last != keys[0] ? 2 : 1;
}
