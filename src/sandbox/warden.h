/* warden.h: what stands in for a pid namespace. When init ends, so does everything below it.
 *
 * The warden enters a Landlock domain that keeps signals inside, and starts init there. The
 * workload's domain lies within that, so it can signal neither of them, while one kill(-1) of
 * theirs reaches every process of the sandbox and no other. Each is a subreaper, and each clears
 * up if the other dies. Both outlive the monitor for as long as that takes. */
#pragma once

#include "base/err.h"

#include <signal.h>

/* Ends the sandbox. The warden gets it from the monitor or at its death, and init at the warden's.
 */
#define WARDEN_SIGNAL SIGUSR1

/* Returns only in init. Every signal must be blocked. */
MUST_USE bool warden_start(const char *site, struct err *e);

/* As _exit, for any process. But a warden's child leaves it to the warden to end it, and clears up
 * itself should the warden die first. */
_Noreturn void warden_leave(int status);

/* Kills every other process of the sandbox, removes the site, and exits. */
_Noreturn void warden_clear_up(const char *site);
