/* pool.h: connections to servers, and the claims that requests have on them.
 *
 * A connection keeps the permit for its address. It may have lapsed, so whoever sends on it relies
 * on claim_permit. Sandboxes share no connection, since a server may log one in as a whole. */
#pragma once

#include "gateway/http/leg.h"
#include "gateway/permit/pass.h"

enum { POOL_IDLE_MAX = 256, POOL_IDLE_SECONDS = 30 };

struct server;

/* Start with { .task }, which is woken whenever claim_state changes. */
struct claim {
    struct task *task;
    struct server *server; /* Null while it claims nothing. */
    bool deserted;
    LIST_ENTRY(claim) place;
};

enum manner {
    MANNER_UNDECIDED, /* Only connect: the client has not yet shown whether it speaks TLS. */
    MANNER_EITHER,    /* The version that the server chooses. Only with TLS. */
    MANNER_HTTP1,
    MANNER_HTTP2,
};

struct want {
    const struct endpoint *to;
    const char *origin;
    struct pass *pass; /* For the name. */
    enum manner manner;
    bool fresh;    /* Take no connection from the pool. */
    bool patient;  /* Rather than dial, wait for one under way: it may turn out to be HTTP/2. */
    bool deserted; /* Its client has gone already. */
};

enum claim_state {
    CLAIM_DIALLING,
    CLAIM_REFUSED, /* By the policy, or a fixed check. */
    CLAIM_UNREACHABLE,
    CLAIM_SECURING, /* From here on, there is a permit. */
    CLAIM_INSECURE, /* The handshake failed. */
    CLAIM_LOST,     /* It has closed, or has no room for another request. */
    CLAIM_READY,
};

/* `spare` may hold a connection of MANNER_UNDECIDED, which is used or given up. False if there are
 * p->servers_max connections, and none is idle. */
MUST_USE bool claim_make(struct claim *c, struct proxy *p, const struct want *w,
                         struct claim *spare);

/* Whether every server expects a body with it. */
static inline bool method_takes_body(struct slice method) {
    return slice_is(method, "POST") || slice_is(method, "PUT") || slice_is(method, "PATCH");
}

bool pool_reaches(const struct endpoint *to, const char *origin);

enum claim_state claim_state(const struct claim *c);
const char *claim_problem(const struct claim *c); /* The denial text, or the cause. */
uint32_t claim_permit(const struct claim *c);

/* Its client has gone. A dial that only such claims wait for is not held for the operator. */
void claim_desert(struct claim *c);

void claim_send(struct claim *c, struct leg *l); /* Once it is ready. l->out has its head. */
void claim_retire(struct claim *c);              /* No later request is to use the connection. */
void claim_drop(struct claim *c);                /* It may claim nothing. */
