/* intake.h: the monitor's end of the gateway's conduit: a thread that hands each resource to the
 * targets, which check it. */
#pragma once

#include "policy/export/targets.h"

struct intake;

/* Takes the socket. Null after an error. */
MUST_USE struct intake *intake_start(int fd, struct targets *targets, struct err *e);

/* Once the gateway has ended: finishes what it had sent, and frees. Takes null. */
void intake_stop(struct intake *in);
