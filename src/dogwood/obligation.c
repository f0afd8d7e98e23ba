#include "dogwood/obligation.h"

#include "dogwood/program.h"
#include "dogwood/temporal/search.h"

size_t dw_policy_obligation_count(const struct dw_policy *p) {
    return p->obligation_count;
}

const struct dw_obligation *dw_policy_obligation(const struct dw_policy *p, size_t number) {
    return &p->obligations[number];
}

static bool matches(const struct dw_node *predicate, const struct dw_event *event) {
    if (!slice_eq(predicate->name, event->kind) ||
        !dw_uid_eq(predicate->value.entity, event->action))
        return false;
    for (size_t i = 0; i < predicate->count; i++)
        if (!dw_passes_filter(predicate->kids[i], event))
            return false;
    return true;
}

bool dw_obligation_opens(const struct dw_obligation *o, const struct dw_event *event) {
    return matches(o->trigger, event);
}

bool dw_obligation_is_met(const struct dw_obligation *o, const struct dw_event *event) {
    return !event->unsure && matches(o->expected, event);
}
