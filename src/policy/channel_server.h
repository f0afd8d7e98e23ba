/* channel_server.h: answers a confined process's questions, which it distrusts. */
#pragma once

#include "policy/policy.h"

struct channel_server;

/* `deciding` is called after calls have arrived and before any of them is decided, and `denied`
 * with the text of each denial. */
struct channel_hooks {
    void (*deciding)(void *context);
    void (*denied)(void *context, struct slice text);
    void *context;
};

/* Borrows the policy and the SOCK_SEQPACKET socket. */
MUST_USE struct channel_server *channel_server_new(struct policy *p, int fd,
                                                   struct channel_hooks hooks);

enum channel_state { CHANNEL_BROKEN, CHANNEL_CLOSED, CHANNEL_OPEN };

/* What to poll the socket for. */
short channel_server_events(const struct channel_server *s);

/* Call when the socket is ready. Never waits for the peer. CHANNEL_BROKEN, with `e` set, means that
 * the peer broke the protocol. */
MUST_USE enum channel_state channel_server_step(struct channel_server *s, struct err *e);

/* Call at least once a second: the calls that are held back are due to be decided again. */
void channel_server_tick(struct channel_server *s);

/* Call before waiting. Does a part of that work, and is true if more is left. */
MUST_USE bool channel_server_work(struct channel_server *s);

/* Reports each permit still open as OUTCOME_INDETERMINATE, and frees. */
void channel_server_free(struct channel_server *s);
