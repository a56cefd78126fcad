#pragma once

#include "options.h"

/* --check: asks for /ping at the first address that the options name. */
int check_daemon(const struct options *options, struct error *err);
