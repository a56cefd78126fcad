#pragma once

#include "options.h"

/* Wires the parts together and serves until a signal says stop. */
int daemon_run(struct options *options, struct error *err);
