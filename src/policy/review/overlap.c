#include "policy/review/overlap.h"

#include "dogwood/foresee.h"
#include "policy/history/history.h"
#include "policy/lint.h"

static bool reads_what_varies(const struct dw_node *node, void *breadth) {
    const struct breadth *b = breadth;
    if (node->op != DW_OP_ATTRIBUTE && node->op != DW_OP_HAS)
        return false;
    for (const char *const *name = b->any; *name; name++)
        if (slice_is(node->name, *name))
            return true;
    return false;
}

/* Whether a path that begins with `start`, or is it if `whole`, can be in the directory. */
static bool can_lie_in(struct slice directory, struct slice start, bool whole) {
    if (slice_skip(&start, directory))
        return !start.len || start.ptr[0] == '/';
    return !whole && slice_starts(directory, start);
}

static bool is_for_elsewhere(const struct dw_node *test, struct slice directory) {
    if ((test->op != DW_OP_LIKE && test->op != DW_OP_EQ) ||
        !dw_node_is_context(test->kids[0], "input.path"))
        return false;
    if (test->op == DW_OP_LIKE)
        return !can_lie_in(directory, test->pattern.runs[0], test->pattern.count == 1);
    const struct dw_node *other = test->kids[1];
    return other->op == DW_OP_LITERAL && other->value.kind == DW_STRING &&
           !can_lie_in(directory, other->value.string, true);
}

static bool guess(const void *breadth, const struct dw_node *test, enum dw_truth *out) {
    struct breadth b = *(const struct breadth *)breadth;
    *out = b.directory.len && is_for_elsewhere(test, b.directory) ? DW_NEVER : DW_EITHER;
    return dw_node_find(test, reads_what_varies, &b) != NULL;
}

static bool overlaps(const struct rules *rules, struct breadth b, bool only_temporal) {
    const struct dw_guesser guesser = { guess, &b };
    struct shown shown;
    history_shape(&shown, b.sample, 0);
    for (size_t i = 0; i < rules->count; i++) {
        const struct dw_rule *rule = dw_policy_rule(rules->policy, i);
        if (!rule->forbids && (!only_temporal || lint_is_temporal(rule)) &&
            dw_rule_foresee_alike(rules->policy, i, &shown.event, &guesser) != DW_NEVER)
            return true;
    }
    return false;
}

bool overlaps_permit(const struct rules *rules, struct breadth b) {
    return overlaps(rules, b, false);
}

bool overlaps_temporal_permit(const struct rules *rules, struct breadth b) {
    return overlaps(rules, b, true);
}
