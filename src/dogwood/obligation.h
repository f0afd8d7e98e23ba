/* obligation.h: `expect within W P after Q;`. An obligation decides no request, so the engine knows
 * nothing of it. Whoever has a clock keeps track of the open ones. */
#pragma once

#include "dogwood/engine.h"

struct dw_obligation {
    struct slice id; /* The @id, else "obligation_N". */
    int64_t seconds;
    const struct dw_node *expected, *trigger; /* Predicates whose patterns are all constant. */
};

/* Obligations are numbered from 0, in source order, apart from the rules. */
size_t dw_policy_obligation_count(const struct dw_policy *p);
const struct dw_obligation *dw_policy_obligation(const struct dw_policy *p, size_t number);

/* An unsure event opens one, whatever output the trigger asks for, and meets none. */
bool dw_obligation_opens(const struct dw_obligation *o, const struct dw_event *event);
bool dw_obligation_is_met(const struct dw_obligation *o, const struct dw_event *event);
