/* peers.h: the channels of the brokers. Any thread may add one, and the main thread serves them. */
#pragma once

#include "policy/channel_server.h"

#include <poll.h>

struct broker_peers;

MUST_USE struct broker_peers *broker_peers_new(struct err *e); /* Null after an error. */
void broker_peers_free(struct broker_peers *all);              /* Before the channel server. */

/* Takes over the socket. The channel lasts until the broker closes it or breaks the protocol. */
void broker_peers_add(struct broker_peers *all, int fd, const struct mcp_config *server);

/* An array that holds `own`, and then what the brokers need. It lasts until the next call. */
struct pollfd *broker_peers_watch(struct broker_peers *all, const struct pollfd *own,
                                  size_t own_count, size_t *count);

/* Call when that array has been polled. True if a broker was heard. */
bool broker_peers_serve(struct broker_peers *all, struct channel_server *server);
