/* entrance.h: the gateway's ends of a sandbox's ways out. */
#pragma once

#include "gateway/proxy.h"

/* Before confinement: fits the limit on connections to the limit on open files. */
MUST_USE bool entrances_prepare(struct proxy *p, struct err *e);

/* Takes one message of entrance_offer from the control socket, and serves that sandbox until it is
 * retired. False at the end of the file. */
MUST_USE bool entrances_receive(struct proxy *p, int control);
