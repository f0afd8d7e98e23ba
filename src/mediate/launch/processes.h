/* processes.h: what is remembered of each process that has launched something, until it ends: the
 * permits that await its exit status, and what its launches mean for later ones. Thread-safe. */
#pragma once

#include "mediate/tools.h"

#include <sys/types.h>

struct processes;

MUST_USE struct processes *processes_new(struct policy *policy, int proc, struct err *e);

/* For a sandbox's first process, which has yet to start the config's command. */
MUST_USE bool processes_expect(struct processes *all, pid_t first, struct err *e);
void processes_free(struct processes *all); /* Settles every launch that is still open. */

int processes_fd(const struct processes *all); /* Readable when one has ended. */
void processes_collect(struct processes *all); /* Reports the outcomes of those that have. */

/* The same, but at no cost if no end is awaited except that of a process known to be running. */
void processes_collect_others(struct processes *all, pid_t running);

void processes_announce_exit(struct processes *all, pid_t pid, int code);

/* One process's latest attempt, if it did not start. A search along PATH can try one file under
 * several names, and the kernel can restart a call; either is still one launch. */
struct attempt {
    struct buf launch;     /* The file, the directory and the arguments. Empty if there is none. */
    struct buf spelling;   /* The path as it was given. */
    struct permit *permit; /* Null if it was refused. */
    struct tool_launch *tool; /* Set while the process is on its way to being a relay. */
    bool shelters;
    int64_t when_ms;
};

/* A process's record. One thread at a time has it, from processes_open to processes_close. */
struct process {
    bool starts_command; /* It has not yet got past the config's command and its `env` step. */
    struct buf env_step; /* After `#!/usr/bin/env`: the arguments that the next launch ends in. */
    struct attempt attempt;
};

/* Null, with errno EBUSY, while another of its threads is launching. */
MUST_USE struct process *processes_open(struct processes *all, pid_t pid);
void processes_close(struct processes *all, struct process *p);

/* Whether the process, or an ancestor, runs under a spawn that a rule permitted. */
bool processes_is_sheltered(struct processes *all, struct process *p);

/* The attempt did start: its permit now awaits the exit status. Call while the process is still
 * stopped. */
void processes_started(struct processes *all, struct process *p);

/* The attempt is over without having started. */
void processes_abandon(struct processes *all, struct process *p);

/* For an attempt that will be decided again once the operator has answered: an ::error. */
void processes_postpone(struct processes *all, struct process *p);
