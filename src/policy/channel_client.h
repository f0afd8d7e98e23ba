/* channel_client.h: a confined process's way to the policy. Never blocks: calls queue, and go out
 * in order as the socket allows, many to a packet. */
#pragma once

#include "base/err.h"
#include "policy/channel.h"

struct channel_client;

/* The answer is borrowed. Runs only from channel_client_receive, and may make further calls. */
typedef void channel_answered(void *context, const struct channel_answer *answer);

MUST_USE struct channel_client *channel_client_new(int fd); /* Borrows the socket. */
void channel_client_free(struct channel_client *c);

/* Copies the call. `answered` may be null; otherwise `context` must last until it has run. */
void channel_client_call(struct channel_client *c, const struct channel_call *call,
                         channel_answered *answered, void *context);

/* For when whoever wanted the unanswered ask with this `context` has gone. It still gets an answer,
 * but does not wait for the operator. Does nothing if there is none, or a second time. */
void channel_client_withdraw(struct channel_client *c, const void *context);

/* Call before waiting. *full says to wait for the socket to be writable as well as readable. */
MUST_USE bool channel_client_send(struct channel_client *c, bool *full, struct err *e);

/* Takes one packet, so call it whenever the socket is readable. False once the monitor has gone. */
MUST_USE bool channel_client_receive(struct channel_client *c, struct err *e);

/* Changes, before any effect is released, whenever history does in a way that could take a permit
 * away. Bytes that were read before this gave an answer's epoch, or before its call was made, may
 * be sent on the strength of that answer. Costs one load. */
uint64_t channel_client_epoch(const struct channel_client *c);

/* Whether the present policy has one of request.h's needs. */
bool channel_client_needs(const struct channel_client *c, unsigned what);

bool channel_client_is_idle(const struct channel_client *c); /* Every call has its answer. */
