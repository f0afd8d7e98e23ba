/* commands.h: one function per command. Each takes the words after its name, and returns the exit
 * status. */
#pragma once

#include "base/diag.h"
#include "base/text.h"

enum { EXIT_BOX_FAILED = 1, EXIT_USAGE = 2, EXIT_OBLIGATION_MISSED = 3 };

int relay_main(const char *name); /* No command: what box is in a tool's place. */
int command_run(int argc, char **argv);
int command_init(int argc, char **argv);
int command_trust(int argc, char **argv);
int command_doctor(int argc, char **argv);
int command_log(int argc, char **argv);
int command_approvals(int argc, char **argv);
int command_approve(int argc, char **argv);
int command_deny(int argc, char **argv);
int command_reload(int argc, char **argv);
int command_policy_suggest(int argc, char **argv);
int command_policy_validate(int argc, char **argv);
int command_policy_replay(int argc, char **argv);
int command_policy_generate_schema(int argc, char **argv);

/* Prints the complaint and where to find help. Returns EXIT_USAGE. */
int usage_error(const char *fmt, ...) PRINTF(1, 2);

/* A usage error about the `what` ("option", say) that was typed, with the nearest known one. */
int unknown_word(const char *what, const struct suggestion *near);

/* Both write to standard output. They return 0, or say why not and return EXIT_BOX_FAILED. */
int print_output(struct slice text);
int print_help(void);

/* Prints every complaint on standard error, and empties the list. */
void diags_print(struct diags *d);
