/* server.h: the monitor's end of the control socket. It never waits for a command. */
#pragma once

#include "policy/channel_server.h"

struct control_server;

/* Borrows all three. The policy must be open. Null after an error. */
MUST_USE struct control_server *control_server_new(const struct config *c, struct policy *p,
                                                   struct channel_server *channel, struct err *e);

int control_server_fd(const struct control_server *s); /* Readable when there is work. */
void control_server_work(struct control_server *s);    /* On the channel's thread. */

void control_server_free(struct control_server **s); /* Fits SCOPED. */
