#include "dogwood/foresee.h"

#include "dogwood/eval/eval.h"

struct outlook {
    struct dw_evaluator evaluator;
    const struct dw_guesser *guesser; /* May be null. */
};

static bool is_unknown(const struct dw_node *node, void *evaluator) {
    const struct dw_evaluator *e = evaluator;
    return node->op == DW_OP_BLOCK ||
           (node->op == DW_OP_CONTEXT && e->event->context.kind == DW_NULL);
}

static enum dw_truth foresee(struct outlook *o, const struct dw_node *node);

static enum dw_truth of_junction(struct outlook *o, struct dw_node *const *operands, size_t count,
                                 enum dw_truth decisive) {
    enum dw_truth all = decisive == DW_NEVER ? DW_ALWAYS : DW_NEVER;
    for (size_t i = 0; i < count && all != decisive; i++) {
        enum dw_truth next = operands[i] ? foresee(o, operands[i]) : all;
        if (next == decisive || next == DW_EITHER)
            all = next;
    }
    return all;
}

static enum dw_truth of_choice(struct outlook *o, const struct dw_node *node) {
    enum dw_truth test = foresee(o, node->kids[0]);
    if (test != DW_EITHER)
        return foresee(o, node->kids[test == DW_ALWAYS ? 1 : 2]);
    enum dw_truth yes = foresee(o, node->kids[1]);
    return yes == foresee(o, node->kids[2]) ? yes : DW_EITHER;
}

static enum dw_truth foresee(struct outlook *o, const struct dw_node *node) {
    if (node->op == DW_OP_AND || node->op == DW_OP_OR)
        return of_junction(o, node->kids, node->count,
                           node->op == DW_OP_AND ? DW_NEVER : DW_ALWAYS);
    if (node->op == DW_OP_IF)
        return of_choice(o, node);
    if (node->op == DW_OP_NOT) {
        enum dw_truth operand = foresee(o, node->kids[0]);
        return operand == DW_EITHER ? operand : operand == DW_NEVER ? DW_ALWAYS : DW_NEVER;
    }
    enum dw_truth guessed;
    if (o->guesser && o->guesser->guess(o->guesser->context, node, &guessed))
        return guessed;
    bool truth;
    if (dw_node_find(node, is_unknown, &o->evaluator) || !dw_eval_test(&o->evaluator, node, &truth))
        return DW_EITHER;
    return truth ? DW_ALWAYS : DW_NEVER;
}

enum dw_truth dw_rule_foresee_alike(const struct dw_policy *p, size_t rule,
                                    const struct dw_event *request,
                                    const struct dw_guesser *guesser) {
    SCOPED(arena_free) struct arena scratch = { 0 };
    struct outlook o = { { p, request, .scratch = &scratch }, guesser };
    const struct dw_rule *r = &p->rules[rule];
    struct dw_node *const tests[] = { r->action, r->principal, r->resource, r->condition };
    return of_junction(&o, tests, COUNT(tests), DW_NEVER);
}

enum dw_truth dw_rule_foresee(const struct dw_policy *p, size_t rule,
                              const struct dw_event *request) {
    return dw_rule_foresee_alike(p, rule, request, NULL);
}
