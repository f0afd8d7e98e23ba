/* kernel.h: the system calls that every box needs, and that an old kernel or an old seccomp profile
 * may lack. Each would otherwise fail somewhere that hides the cause. */
#pragma once

#include "base/err.h"

MUST_USE bool kernel_has_required_calls(struct err *e);
