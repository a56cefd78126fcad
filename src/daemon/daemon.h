#pragma once

#include "options.h"

/*
 * Wires the parts together and serves until a signal, or the end of the --init command, says stop.
 * That command sets `*status`, also if it cannot be run.
 */
int daemon_run(struct options *options, int *status, struct error *err);
