/* veil.h: for a sandbox with no namespaces, what its mounts and its own /proc would have done.
 *
 * Such a sandbox shares the machine's directory tree. Its layout still says what is there, and
 * every mediated path is held to that once it is resolved. Calls that are not mediated, such as
 * stat, see past it. */
#pragma once

#include "mediate/resolve.h"

/* Null for a sandbox with namespaces. Every other function here needs one that is not. */
struct veil *veil_new(const struct sandbox *s);
void veil_free(struct veil *v);

/* The path that a canonical one stands for, or null if it is itself. */
const char *veil_redirect(struct call *c, const char *path);

/* 0, or the error for a path that the sandbox does not have. */
int veil_check(struct call *c, const struct target *t);

/* Whether a process or thread is the workload's. */
bool veil_has_task(const struct mediator *m, pid_t id);
bool veil_has_group(const struct mediator *m, pid_t group);

/* Call for each character device that the workload is given, in case it is a new terminal. */
void veil_note_device(struct veil *v, int fd);
bool veil_owns_terminal(struct veil *v, const struct stat *st);

/* Whether it lies among the devices, and is none of the sandbox's terminals. Every terminal of the
 * machine raises its events on /dev/ptmx. */
bool veil_is_shared_device(const struct mediator *m, const struct target *t);
