/* placement.h: the places in a request where a fixed secret can go. Performs no I/O.
 *
 * Servers differ over which names are the same, and over which of two wins. So each name that some
 * server might take for the bound one is removed, and a request with two of them asks for nothing.
 */
#pragma once

#include "config/egress.h"
#include "gateway/credentials/credentials.h"

struct placed {
    const struct binding *binding;
    struct slice placeholder; /* Empty if there is none. */
    struct slice sent;        /* The field's value, or the query's pair. */
    struct secrets forms;     /* Each in which the secret goes out. */
};

/* *out lives in `a`, and borrows the arguments. */
void placement_prepare(struct arena *a, const struct binding *b, struct slice placeholder,
                       struct slice secret, struct placed *out);

/* Whether the request carries the placeholder where the secret goes. */
bool placement_is_asked_for(const struct placed *p, const struct http_head *request,
                            struct slice query);

void placement_attach(const struct placed *p, struct arena *a, struct outgoing *request);

/* Whether some server would take a field or a parameter of this name for `bound`. */
bool placement_names_alike(struct slice name, const char *bound);
