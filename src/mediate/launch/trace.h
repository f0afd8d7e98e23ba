/* trace.h: lets an execve proceed, and proves that it did what was judged.
 *
 * The kernel reads the path and the arguments afresh, after another thread has had the chance to
 * change them. So the caller is traced for just that call, and looked at when the new program has
 * been loaded but has run no instruction. */
#pragma once

#include "mediate/launch/program.h"

/* Begins tracing the caller. Fails if something else traces it. It is found by its id, so change
 * nothing in it until the call's answer has shown that it was still waiting. */
MUST_USE bool trace_begin(struct call *c);

enum trace_stop { TRACE_GONE, TRACE_RETURNED, TRACE_LOADED };

struct trace {
    enum trace_stop stop;
    pid_t pid;  /* A thread that executes a program takes its process's id. */
    int signal; /* One that the stop intercepted. */
};

/* Continues the call, and waits until it has loaded a program or failed. */
struct trace trace_across_exec(struct call *c);

/* Answers the call instead, and lets go. The caller has then looked for signals on its way back. */
void trace_answer(struct call *c, long result);

/* Fails the call instead, and has the caller make another in its place once it is released. */
struct trace trace_replace_call(struct call *c, struct system_call other);

/* For TRACE_LOADED. May add permits to the call, for a loader that is not the system's. */
MUST_USE bool trace_matches(struct call *c, const struct image *expected, const struct target *cwd);

bool trace_is_held(struct trace t); /* False once something has killed the task. */
void trace_release(struct trace t);
void trace_kill(struct trace t);
