/* site.h: the directory, in the machine's own /tmp, that a sandbox with no namespaces has in place
 * of private mounts and a loopback. Only its user can enter it, and no other sandbox is shown it.
 */
#pragma once

#include "base/arena.h"
#include "base/err.h"

#define SITE_TMP "tmp" /* $TMPDIR. */
#define SITE_SHM "shm" /* Stands for /dev/shm. */
#define SITE_NET "net" /* The sockets that stand for its ports. The workload cannot name them. */

/* Gives its canonical path, or null. */
MUST_USE const char *site_make(struct arena *a, struct err *e);

/* Takes whatever the workload left there. Changes the current directory meanwhile. */
void site_remove(const char *site);

void site_remove_unused(const char *site); /* Only if nothing was put there. */

/* Whether the path is in a directory that every program of the machine shares for scratch. */
bool site_is_shared_scratch(const char *path);
