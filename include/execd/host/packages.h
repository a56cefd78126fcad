#pragma once

#include <stdbool.h>

/* Whether the system has a package manager whose database the daemon's user may write. */
bool packages_installable(void);
