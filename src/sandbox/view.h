/* view.h: builds a sandbox's root from its layout. */
#pragma once

#include "sandbox/layout.h"

/* Needs CAP_SYS_ADMIN in new user, mount and pid namespaces. On return the old root is gone. */
MUST_USE bool view_enter(const struct layout *l, struct err *e);

/* Comes first. It is what a machine that allows no mounts refuses. */
MUST_USE bool view_take_over(struct err *e);
