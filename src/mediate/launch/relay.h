/* relay.h: the mediator's side of tools.h. */
#pragma once

#include "mediate/launch/trace.h"

struct tool_choice {
    const struct process_config *tool; /* The one whose fixed arguments match at most length. */
    bool file_is_named;                /* Some [tool.*] names the program's file. */
};

struct tool_choice tool_choose(const struct config *c, const struct program *p);

/* Where the tool runs when it is called from `cwd`. */
const char *tool_directory(const struct config *c, const struct process_config *tool,
                           const char *cwd);

/* Everything but the permit and the descriptors. */
struct tool_launch *tool_launch_new(const struct process_config *tool, const struct program *p,
                                    const char *cwd);

/* Gives the caller a close-on-exec descriptor of box's executable, and returns its number. */
MUST_USE int relay_lend_program(struct call *c);

/* For a traced caller. Answers the call, and leaves the caller about to execute that descriptor,
 * with the same arguments and no environment. */
struct trace relay_redirect(struct call *c, const struct program *p, int lent);

/* Whether the program is box itself. */
bool relay_is_program(const struct call *c, const struct program *p);
