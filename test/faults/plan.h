/* Decides which call fails. The daemon, its keepers and plan.py share one plan, in a mapped file.
 */
#pragma once

#include <stdbool.h>

/* For code that the loader and ASan itself call before ASan is ready. */
#define EARLY __attribute__((no_sanitize("address", "undefined")))

bool plan_armed(void);
/* No call of this thread fails between a true and a false. */
void plan_spare(bool wanted);
/* Whether this call is to fail. If so, errno is set. */
bool plan_fails(const char *call, int errnum, bool allocates);
