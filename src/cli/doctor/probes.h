/* probes.h: tries one feature of the kernel at a time. Each leaves this process as it was. */
#pragma once

#include "base/err.h"

/* On failure errno is the kernel's answer. */
MUST_USE bool probe_landlock(struct err *e);
MUST_USE bool probe_signal_scope(struct err *e);
MUST_USE bool probe_seccomp(struct err *e);
MUST_USE bool probe_tracing(struct err *e);
MUST_USE bool probe_namespaces(struct err *e); /* Makes them, and does not use them. */
MUST_USE bool probe_scratch(struct err *e);
