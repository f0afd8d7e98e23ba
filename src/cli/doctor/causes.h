/* causes.h: why a protection is missing, and how to get it, judged from the machine's settings.
 * Each adds to the report's last check. `error` is the errno of the attempt. */
#pragma once

#include "cli/doctor/report.h"

void explain_landlock(struct report *r, int error);
void explain_seccomp(struct report *r, int error);
void explain_tracing(struct report *r);

/* Whether tracing takes a capability, which the monitor has over a user namespace that it made. */
bool tracing_needs_namespaces(struct report *r);

/* These two add nothing if they find nothing wrong. */
void explain_namespaces(struct report *r);
void explain_without_namespaces(struct report *r);
