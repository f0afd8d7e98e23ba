/* loan.h: a caller's descriptors, where pidfd_getfd is withheld, as it is in containers.
 *
 * The handler finds nothing on loan and returns CALL_AGAIN. The caller is made to send what was
 * asked for, and then to repeat its call, which finds it. Repeating it keeps all that only a
 * waiting call allows, such as being given a descriptor, and lets the signals of the meantime be
 * handled first. */
#pragma once

#include "mediate/call.h"

NEVER_NULL struct loans *loans_new(void);
void loans_free(struct loans *l);

/* call_borrow_fd, by loan. */
MUST_USE int loan_claim(struct call *c, int fd);

/* For a handler's CALL_AGAIN. Answers the call, or else gives its result. Hold no lock. */
long loan_arrange(struct call *c);

/* Closes what the call has claimed. */
void loan_return(struct call *c);
