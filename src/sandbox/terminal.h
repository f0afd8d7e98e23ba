/* terminal.h: shares the operator's terminal between two process groups: the box's job, which may
 * hold a pager too, and the agent's, which is kept apart so that it cannot signal that job. The
 * terminal goes to whichever last needed it, and each finds the modes that it left.
 *
 * The caller keeps SIGTSTP, SIGTTIN, SIGTTOU and SIGCONT blocked in every thread. Without a
 * controlling terminal these do nothing. */
#pragma once

#include "base/base.h"

#include <termios.h>

struct terminal {
    int fd;
    bool wanted; /* The agent is to have it whenever the job is in the foreground. */
    bool lent, was_lent;
    bool job_stopping; /* Set by the caller on passing a SIGTSTP from the job to the agent. */
    struct termios job_modes, agent_modes;
};

/* Call it while the standard streams are still the operator's. */
void terminal_open(struct terminal *t);

/* Gives it to the agent's group, if that wants it and the box is the foreground job. A running job
 * is not told when it is brought forward, so call this from time to time. */
void terminal_lend(struct terminal *t, pid_t group);
void terminal_reclaim(struct terminal *t);

/* Another process of the job was stopped for using the terminal. Lets it go on, or is false if the
 * job is in the background. */
bool terminal_yield(struct terminal *t);

/* The job was continued, perhaps after a SIGSTOP during which the shell took the terminal. */
void terminal_resume(struct terminal *t, pid_t group);

enum agent_fate {
    AGENT_STAYS_STOPPED,
    AGENT_CONTINUES,
    AGENT_STRANDED, /* It needs the terminal, and no shell can bring the job forward. */
};

/* The agent was stopped by `signal`. Lends the terminal if that is all it lacks, and otherwise
 * suspends the job and returns once that is resumed. */
MUST_USE enum agent_fate terminal_follow_stop(struct terminal *t, pid_t group, int signal);

/* The device file of the controlling terminal, if a standard stream is open on it; or null. */
const char *terminal_device(void);
