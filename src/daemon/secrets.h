#pragma once

#include "options.h"

/*
 * Turns the configured token into a digest, and wipes every secret from argv and the environment,
 * so that neither /proc nor a child shows it.
 */
int secrets_take(struct options *options, struct token *token, struct error *err);
