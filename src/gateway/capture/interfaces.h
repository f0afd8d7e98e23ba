/* interfaces.h: route netlink (rtnetlink(7)) for a sandbox with no network namespace, which is told
 * of the interface that a namespace would have. The machine's own would mislead it: with no IPv4
 * address among them, the C library would not ask for the only records that names have here.
 * Performs no I/O. Every byte is hostile. */
#pragma once

#include "base/buf.h"

/* Appends the answer to one request: a list of links or addresses, an empty list, or an error. */
void interfaces_answer(struct slice request, struct buf *out);
