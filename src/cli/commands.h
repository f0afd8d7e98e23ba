/* commands.h: one function per command. Each takes the words after its name, and returns the exit
 * status. */
#pragma once

#include "base/diag.h"

enum { EXIT_BOX_FAILED = 1, EXIT_USAGE = 2 };

int command_run(int argc, char **argv);

/* Prints the complaint and where to find help. Returns EXIT_USAGE. */
int usage_error(const char *fmt, ...) PRINTF(1, 2);
int print_help(void);

/* Prints every complaint on standard error, and empties the list. */
void diags_print(struct diags *d);
