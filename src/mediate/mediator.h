/* mediator.h: answers a sandbox's mediated system calls.
 *
 * The mediator copies a call's arguments, resolves its paths, asks the policy, and then performs
 * the operation itself on the very object that was judged. Nothing that the workload changes in the
 * meantime can redirect it. A launch cannot be performed by proxy, so it is checked again once the
 * kernel has loaded the program and before that runs. */
#pragma once

#include "mediate/denials.h"
#include "mediate/tools.h"
#include "sandbox/sandbox.h"

struct mediator;

/* Whether this kernel's pidfds fail to report exit statuses, so that the sandbox must be started
 * with `notify_exit`. */
bool mediator_needs_exit_calls(void);

/* For the agent's sandbox, once that is built. Borrows every argument. Null after an error. */
MUST_USE struct mediator *mediator_new(const struct config *c, struct sandbox *sandbox,
                                       struct policy *policy, struct denials *denials,
                                       struct tool_host host, struct err *e);

/* Serves sandbox->calls on threads of its own, which inherit the caller's signal mask. The
 * process's umask must be 0. */
MUST_USE bool mediator_serve(struct mediator *m, struct err *e);

/* For a box with no agent: it serves nothing, and others can start beside it. Null after an error.
 */
MUST_USE struct mediator *mediator_start_empty(const struct config *c, struct policy *policy,
                                               struct denials *denials, struct err *e);

/* Makes one for a tool's sandbox, and serves it. Stop it before the agent's. Null after an error.
 */
MUST_USE struct mediator *mediator_start_beside(const struct mediator *agents,
                                                const struct process_config *tool,
                                                struct sandbox *sandbox, struct err *e);

/* Records the status of every launched program that has ended. Call before a decision made
 * elsewhere, and when mediator_exits_fd is readable. */
void mediator_collect_exits(struct mediator *m);
int mediator_exits_fd(const struct mediator *m);

/* Call once the sandbox has no process left. Settles open launches, and frees. */
void mediator_stop(struct mediator *m);
