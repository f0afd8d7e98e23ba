/* protocol.h: how a command talks to the run that has its box directory.
 *
 * The socket is SOCK_SEQPACKET, and lies in the box's private folder, which is all that keeps
 * others out: no sandbox can reach that, nor connect to a socket that it did not bind. The command
 * sends one order. The reply is one packet that holds the exit status, and encloses what is to be
 * printed on standard output and on standard error, as two files. */
#pragma once

#include "base/wire.h"

#include <sys/socket.h>
#include <sys/un.h>

#define CONTROL_SOCKET "control"

enum { ORDER_ID_MAX = 64, ORDER_BYTES_MAX = 128 };

/* On the wire, so that a run and a command of different releases agree: add only at the end. */
enum verb { VERB_APPROVALS, VERB_APPROVE, VERB_DENY, VERB_RELOAD, VERBS };

struct order {
    enum verb verb;
    bool json;
    const char *id; /* Empty unless the verb takes one. */
};

void order_put(struct buf *out, const struct order *o);
MUST_USE bool order_get(struct slice bytes, struct order *out); /* Borrows. */

/* Spelt through the open folder, since its path may be too long for an address. */
struct sockaddr_un control_address(int private_fd);
