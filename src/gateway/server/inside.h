/* inside.h: one connection to a server, as the pool and the carriers see it. */
#pragma once

#include "gateway/http/h1.h"
#include "gateway/http/h2.h"
#include "gateway/server/pool.h"

struct server {
    struct proxy *proxy;
    struct task task;
    struct endpoint to;
    const char *origin;
    enum manner manner; /* Once it is ready, MANNER_HTTP1 or MANNER_HTTP2. */
    enum claim_state state;
    char *problem;

    struct pass *pass; /* While dialling. */
    struct dial *dial;
    struct stream *stream;
    bool has_permit;
    uint32_t permit;

    LIST_HEAD(, claim) claims;
    size_t claim_count;
    bool reserved; /* Its first claim has no other to fall back on. */
    bool retired, listed, idle;
    bool withdrawn; /* Its dial may be refused for want of a client. */
    TAILQ_ENTRY(server) place;
    unsigned idle_seconds;

    struct h2 *h2;
    struct leg *leg; /* The rest is for HTTP/1.1. */
    struct h1_reader reader;
    struct h1_writer writer;
    bool used, heard;
};

MUST_USE struct server *server_dial(struct proxy *p, const struct want *w);

/* Closes the socket. The connection is freed once nobody claims it. */
void server_close(struct server *s, enum claim_state state, const char *problem);

bool server_is_carrying(const struct server *s);

/* Call after any change to a connection or its claims. */
void pool_review(struct server *s);

void http1_send(struct server *s, struct leg *l);
bool http1_carry(struct server *s); /* True if anything changed. */
