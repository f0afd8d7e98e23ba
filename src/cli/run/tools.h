/* tools.h: runs each launch of a [tool.*] or a stdio [mcp.*] in a sandbox of its own, watched by a
 * thread of its own.
 */
#pragma once

#include "cli/run/box.h"

enum { TOOLS_RUNNING_MAX = 128 };

/* Borrows the box, whose agent's mediator must outlive tools_stop. Null after an error. */
MUST_USE struct tools *tools_new(struct box *b, struct err *e);

void tools_start(void *tools, struct tool_launch *launch); /* For struct tool_host. */

/* Kills every tool, waits until each has been reported, and starts no more. */
void tools_stop(struct tools *t);
void tools_free(struct tools *t);
