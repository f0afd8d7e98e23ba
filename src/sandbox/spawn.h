/* spawn.h: from the monitor to a sandbox's first process. Private to this folder. */
#pragma once

#include "sandbox/sandbox.h"

/* Sets control, binder and init, with namespaces or without as s->options says. A failure
 * after the clone comes as a NOTE_FAILED. */
MUST_USE bool spawn_init(struct sandbox *s, struct err *e);
