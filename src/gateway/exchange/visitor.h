/* visitor.h: what the requests on one client connection share. They may outlive it. */
#pragma once

#include "gateway/server/pool.h"

struct visitor {
    struct proxy *proxy;
    const char *origin;
    bool fixed; /* Every request is for `tunnel`. Otherwise each names a whole URL. */
    struct endpoint tunnel;
    bool misdirected; /* Its TLS handshake named another server. */

    /* If set, this is the reply to every request, and the connection ends with it. */
    unsigned verdict_status;
    char *verdict;

    struct pass *pass;  /* The latest. */
    struct claim spare; /* What was dialled for its CONNECT. */
    size_t requests;
    size_t holders;
};

MUST_USE struct visitor *visitor_new(struct proxy *p, const char *origin);
struct visitor *visitor_hold(struct visitor *v);
void visitor_drop(struct visitor *v);
