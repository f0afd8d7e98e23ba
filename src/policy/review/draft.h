/* draft.h: `permit` rules in the making, and their text. Bounded. Every value is hostile, and is
 * quoted so that it stands for itself alone. */
#pragma once

#include "policy/request.h"
#include "policy/rules.h"

#define ACTION_BIT(action) (1u << (action))

/* What one rule is to allow. Wishes that differ only in `item`, or only in `actions` if they have
 * no item, share a rule. */
struct wish {
    unsigned actions;
    const char *when;  /* A condition, or null. */
    const char *field; /* Of the input, which is to equal `item`; or null. */
    struct slice item;
    bool spills; /* Past a few items, `when` alone will do. */

    /* In place of all those: the files in a directory, and if `deep`, all below it. Neither covers
     * what is hidden or looks secret. */
    struct slice directory;
    bool deep;

    const char *because; /* For a comment, if it is more than what was refused. Inert. */
};

/* Zeroed memory is an empty draft. */
struct draft {
    struct arena arena;
    struct drafted *rules;
    size_t count;
};

/* Copies the wish. False if the draft is full. */
MUST_USE bool draft_add(struct draft *d, const struct wish *w);
void draft_free(struct draft *d); /* Fits SCOPED. */

/* Whether a policy can spell the value. Check each one before it goes into a wish. */
bool draft_can_spell(struct slice value);

const char *draft_equals(struct arena *a, const char *field, struct slice value); /* A condition. */

/* Whether files of such a name usually hold keys or passwords. */
bool draft_looks_secret(const char *path);

/* Whether the rule for `directory` is made to pass over a path that lies in it. */
bool draft_spares(struct slice directory, const char *path, unsigned actions);

/* Gives each statement, in order, to be appended to the policy `beside`. A macro has a null `id`.
 */
typedef void draft_visitor(void *context, const char *id, struct slice text);
void draft_write(struct draft *d, const struct rules *beside, draft_visitor *visit, void *context);
