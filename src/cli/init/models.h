/* models.h: the endpoints that a harness talks to, and the keys that go to them. */
#pragma once

#include "cli/init/plan.h"

struct provider {
    const char *id;       /* As pi and opencode name it. */
    const char *variable; /* Holds the key. Null if there is none to bind. */
    const char *url;
    const char *header;            /* Null for a bearer token. */
    const char *const *login_urls; /* What else a stored login needs. May be null. */
};

extern const struct provider providers[];              /* Ends in an entry with no id. */
const struct provider *provider_named(const char *id); /* Or null. */

/* Permits the endpoint, and binds the variable, if any, to it. Gives the URL to use in the box, or
 * null if it is not a plain URL. */
const char *models_add(struct plan *p, struct provider provider);

/* The same for a harness with one endpoint, which `url_variable` may name. */
MUST_USE bool models_add_sole(struct plan *p, struct provider provider, const char *url_variable,
                              struct err *e);

/* Says what the operator must know about the harness's login file. If `used`, the agent can read
 * it; otherwise it is forbidden. `example` is the key that could be bound instead. */
void models_settle_login(struct plan *p, const char *file, bool used, struct provider example);

void models_note_stored_key(struct plan *p, const char *file);
