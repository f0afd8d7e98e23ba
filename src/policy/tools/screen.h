/* screen.h: what the monitor does with a list of tools. Only the docket's thread may call this. */
#pragma once

#include "policy/catalogue.h"
#include "policy/event.h"
#include "policy/policy.h"

enum { REPLACEMENTS_MAX = 16 }; /* Of one server's accepted list, in one run. */

/* Start with { .arena = a }, which holds the rest. */
struct screening {
    struct arena *arena;
    const char *refusal;  /* Why the list is not accepted, or null. */
    struct slice hidden;  /* A bit for each tool that no call could pass. */
    const char **notices; /* For the operator. */
    size_t notice_count;
};

/* The server must be one of the config's. A complete list that is accepted is from now on the one
 * that calls are checked against. */
void screen_catalogue(struct policy *p, const struct catalogue *c, struct screening *out);

/* For each denied request. Gives a notice, to be freed, the first time that a denied tools/list
 * leaves unlisted the tools that some rule names. Otherwise null. */
char *screen_denial(struct policy *p, const struct event *denied);
