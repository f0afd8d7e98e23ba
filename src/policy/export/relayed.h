/* relayed.h: the monitor's check on telemetry that the gateway passes on. Performs no I/O.
 *
 * The gateway has parsed it, cleaned it and written it anew. The monitor does not parse it again,
 * and does not take that on trust either: one pass over the text shows that it is a single JSON
 * object in the gateway's one spelling, which uses none of the box's names. */
#pragma once

#include "journal/otlp.h"

/* Appends a line that holds `resource`, with the `stamps` attributes first among its own. False,
 * with nothing appended, if it fails the check. */
MUST_USE bool relayed_add_line(struct buf *out, enum otlp_signal signal, struct slice resource,
                               struct slice stamps);
