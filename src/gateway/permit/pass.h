/* pass.h: a kept net:connect permit for a name, shared by all that is done under it. */
#pragma once

#include "gateway/net/dial.h"
#include "gateway/proxy.h"

struct pass {
    struct proxy *proxy;
    struct endpoint to; /* `tls` means nothing here. */
    uint32_t permit;
    bool doubted; /* It may have lapsed, so the next request asks anew. */
    size_t holders;
};

/* Takes the permit that dial_decide_name gave. */
MUST_USE struct pass *pass_new(struct proxy *p, const struct endpoint *to, struct dial_result r);

struct pass *pass_hold(struct pass *pass);
void pass_drop(struct pass **pass); /* Leaves it null, as it may already be. */

bool pass_covers(const struct pass *pass, const struct endpoint *to); /* Takes null. */

/* A dial that is refused for a lapsed permit leaves no record. This has the monitor make one. */
void pass_withdraw(struct pass *pass);

/* For any kept permit. */
void permit_release(struct proxy *p, uint32_t permit);
