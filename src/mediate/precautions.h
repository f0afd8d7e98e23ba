/* precautions.h: what the machine's own settings would refuse, where the monitor's way of opening a
 * file keeps the kernel from applying them. It follows links as text, and reopens what exists. */
#pragma once

#include "mediate/resolve.h"

/* Before the link at *t is followed: `nosymfollow` and, for a path's last name,
 * fs.protected_symlinks. */
MUST_USE int precaution_for_link(const struct call *c, const struct target *t, bool last);

/* Before O_CREAT opens a file that exists: fs.protected_regular and fs.protected_fifos. */
MUST_USE int precaution_for_creation(struct call *c, const struct target *t);
