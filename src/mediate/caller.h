/* caller.h: what a worker remembers of its last caller. A thread that walks a tree makes thousands
 * of calls in a row, and looking it up in /proc afresh would be a fifth of their cost. */
#pragma once

#include "mediate/call.h"

/* Zero is nothing. */
struct known_caller {
    pid_t tid;
    uint64_t launches;
    unsigned streak;     /* Its calls in a row, each made soon after the last was answered. */
    int64_t answered_at; /* In microseconds. */

    char *program; /* If set, so is what follows. */
    int folder;    /* /proc/TID, which is tied to the thread and not to its number. */
    int link;      /* In there, of the descriptor that it last started a path from; or -1. */
    int link_number;
};

/* These bracket each call. */
void caller_arrived(struct call *c);
void caller_answered(struct known_caller *known);
void caller_forget(struct known_caller *known);

/* Whether it does little else than make calls, so that their delay is what its speed depends on. */
bool caller_is_hurried(const struct known_caller *known);

/* Looks out, briefly and without sleeping, for a hurried caller's next call. */
void caller_await(struct known_caller *known, int listener);

const char *call_program(struct call *c); /* Null if unknown. */

/* The kernel's name for one of the caller's descriptors, or for AT_FDCWD. */
MUST_USE bool call_descriptor_name(struct call *c, int fd, char name[PATH_MAX]);
