/* channel_server.h: answers the questions of confined processes, which it distrusts. All its peers
 * share one docket, so limits are exact across them. One thread makes every call. */
#pragma once

#include "policy/reload.h"

struct channel_server;
struct channel_peer;

/* `deciding` is called after calls have arrived and before any of them is decided, `denied` with
 * the text of each denial, and `notice` with what the operator should hear at once: printable text
 * with no "box: " and no final newline. Each may be null. */
struct channel_hooks {
    void (*deciding)(void *context);
    void (*denied)(void *context, struct slice text);
    void (*notice)(void *context, const char *text);
    void *context;
};

/* Borrows the policy, which must be open. */
MUST_USE struct channel_server *channel_server_new(struct policy *p, struct channel_hooks hooks);

/* Call at least once a second, and when the operator has answered: the calls that are held back are
 * due to be decided again. */
void channel_server_tick(struct channel_server *s);

/* As policy_reload. */
MUST_USE enum reload_result channel_server_reload(struct channel_server *s,
                                                  struct rule_changes *changes, struct diags *d);

/* Call before waiting. Does a part of that work, and is true if more is left. */
MUST_USE bool channel_server_work(struct channel_server *s);

void channel_server_free(struct channel_server *s); /* And each peer that is left. */

/* Borrows the SOCK_SEQPACKET socket. A broker gives its stdio server, one of the config's, and may
 * speak only of that server's mcp:call. The gateway gives null, and may speak of the network and of
 * the http servers. */
MUST_USE struct channel_peer *channel_peer_new(struct channel_server *s, int fd,
                                               const struct mcp_config *brokered);

enum channel_state { CHANNEL_BROKEN, CHANNEL_CLOSED, CHANNEL_OPEN };

/* What to poll the socket for. Any call on the server or on another peer can change it. */
short channel_peer_events(const struct channel_peer *peer);

/* Call when the socket is ready. Never waits for the peer. CHANNEL_BROKEN, with `e` set, means that
 * the peer broke the protocol. Unless it is still open, free it; the others go on. */
MUST_USE enum channel_state channel_peer_step(struct channel_peer *peer, struct err *e);

/* Reports each permit still open as OUTCOME_INDETERMINATE, and frees. */
void channel_peer_free(struct channel_peer *peer);
