/* courier.h: the process that posts records to one collector. It is confined as the gateway is, and
 * holds that collector's secret and no other. It keeps nothing: the spool is the monitor's.
 *
 * Over a SOCK_SEQPACKET socket, in parcels (see settings.h) from the monitor:
 *
 *   monitor: the settings, secret included
 *   monitor: the digit of a signal, then lines      } any number
 *   courier: a receipt, in one message              } of times */
#pragma once

#include "config/config.h"
#include "journal/delivery.h"

#define COURIER_PROCESS_NAME "box-courier"
int courier_main(void);

/* In the monitor's main thread, before the secrets are erased. Does not wait for it. */
MUST_USE bool courier_start(const struct config *c, const struct target_config *target,
                            struct carrier *out, struct err *e);
