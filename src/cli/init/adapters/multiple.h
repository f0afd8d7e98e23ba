/* multiple.h: for harnesses that can use many providers at once. */
#pragma once

#include "cli/init/models.h"
#include "cli/init/settings.h"

struct roster {
    const char *login_file;
    json_t *logins;          /* By provider. One that is here wins over a variable. */
    struct strings known;    /* The providers that the harness's own settings describe. */
    struct provider wanting; /* The first of those whose variable is not set. */
};

struct roster roster_begin(struct plan *p, const char *login_file);

/* A provider from the harness's settings in `file`. What it leaves null is as usual for its id. */
void roster_add(struct plan *p, struct roster *r, struct provider provider, bool has_stored_key,
                const char *file);

/* Adds each usual provider that has a key or a login, and frees the roster. */
void roster_end(struct plan *p, struct roster *r);
