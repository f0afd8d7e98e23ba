/* asked.h: the requests of a server that its client has yet to answer. The client's reply is
 * decided under the request's method. */
#pragma once

#include "mcp/frame.h"

enum { ASKED_MAX = 1024 }; /* Past this, the oldest is forgotten. */

/* Start with zeroes. */
struct asked {
    struct question {
        char *session, *id, *method;
    } * items;
    size_t count, cap;
};

/* `session` tells the clients of one server apart, and may be empty. */
void asked_note(struct asked *a, struct slice session, const struct frame *request);

/* Forgets the request, and gives its method to be freed. Null if there is none. */
MUST_USE char *asked_take(struct asked *a, struct slice session, const char *id);

void asked_free(struct asked *a);
