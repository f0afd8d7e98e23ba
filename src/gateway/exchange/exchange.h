/* exchange.h: one request and its reply, from the fixed checks and the decision to the last byte.
 * A permitted request always gets its outcome reported, whatever becomes of the client. */
#pragma once

#include "gateway/exchange/visitor.h"

enum {
    EXCHANGES_MAX = 4096,
    EXCHANGE_HELD_MAX = 256 << 20, /* Of all bodies that are held whole. */
    EXCHANGE_ORPHAN_SECONDS = 60,  /* How long a status is awaited once nobody wants it. */
    EXCHANGE_RETRIES_MAX = 2,
};

/* A leg for a client's request, counted in p->exchanges. */
MUST_USE struct leg *exchange_leg_new(struct proxy *p);

/* Becomes the owner of the leg, whose `in` has a head or a fault. */
void exchange_start(struct visitor *v, struct leg *front);

/* Makes l->out a whole reply of the gateway's own. A 403 carries the marker header. */
void exchange_put_notice(struct leg *l, unsigned status, const char *text);
