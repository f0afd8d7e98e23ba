/* launcher.h: the monitor's handle on the AWS helper. The helper is not confined, so it is given
 * nothing that a sandbox can change, and each file that it will run is put under guard. */
#pragma once

#include "config/config.h"
#include "confine/child.h"

/* Zeroed memory holds none. */
struct aws_launcher {
    struct child process;
    int report; /* Open while there is a process. */
};

/* *keys becomes the gateway's end of its socket, fit for child_start. */
MUST_USE bool aws_launcher_start(struct aws_launcher *l, const struct config *c, int *keys,
                                 struct err *e);

/* Waits until it has found each profile. Appends their region, if they agree on one. */
MUST_USE bool aws_launcher_await(struct aws_launcher *l, const struct config *c, struct buf *region,
                                 struct err *e);

void aws_launcher_stop(struct aws_launcher *l);
