/* survey.h: lists the tools of every http server, for `box policy generate-schema`. Its requests
 * take the way of any client's, so routes, TLS and secrets apply, and the monitor gets each list.
 *
 * For each server, the control socket gets CONTROL_READY, or CONTROL_FAILED and why. */
#pragma once

#include "gateway/proxy.h"

void surveys_start(struct proxy *p);
