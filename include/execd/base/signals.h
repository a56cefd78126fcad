/* Signal names, and a clean slate for children. */
#pragma once

#define SIGNAL_NAME_SIZE 24

/* "SIGINT", "INT" or "int" gives 2; anything unknown gives 0. */
int signal_parse(const char *name);
/* "SIGINT", or "SIG35" for one without a name. signal_parse reads both. */
const char *signal_name(int number, char name[SIGNAL_NAME_SIZE]);
/* Gives every signal its default action. */
void signals_reset(void);
