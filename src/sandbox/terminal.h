/* terminal.h: lends the operator's terminal to the agent's process group, as a shell would. The
 * caller keeps SIGTTOU blocked. Without a controlling terminal these do nothing. */
#pragma once

#include "base/base.h"

#include <termios.h>

struct terminal {
    int fd;
    bool lent;
    struct termios modes; /* As they were when it was lent. */
};

void terminal_open(struct terminal *t);

/* Only if the box is the foreground job. */
void terminal_lend(struct terminal *t, pid_t group);

/* `restore_modes` is for an agent that had no chance to do so itself. */
void terminal_reclaim(struct terminal *t, bool restore_modes);

/* Suspends the box's own job because the agent was suspended. True once it has been resumed. */
bool terminal_suspend(struct terminal *t, pid_t group);
