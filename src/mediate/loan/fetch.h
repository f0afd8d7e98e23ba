/* fetch.h: has a caller send the monitor some of its descriptors. */
#pragma once

#include "mediate/loan/puppet.h"

/* Fills in b->fds. They are descriptors that the caller held, though a hostile one chooses which.
 * It needs one free descriptor and one page meanwhile, and is left as it was. */
MUST_USE int fetch_descriptors(struct puppet *p, struct borrowed *b);
