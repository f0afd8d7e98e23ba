/* privileges.h: capabilities. No process of a box holds one that it does not need. */
#pragma once

#include "base/err.h"

/* For the monitor, before it starts a thread. It opens files for the workload, so it must not be
 * able to open more than an ordinary process of its user. Root keeps CAP_SETFCAP, which mapping
 * itself into a user namespace requires. */
MUST_USE bool privileges_shed(struct err *e);

/* For a new user namespace's first process: carries what building a sandbox needs across its exec.
 * Safe to call between clone and exec. */
MUST_USE bool privileges_carry(void);

/* For init: gives up every capability for good, its descendants' too, even if its user is root. */
MUST_USE bool privileges_renounce(struct err *e);
