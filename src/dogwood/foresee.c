#include "dogwood/foresee.h"

#include "dogwood/eval/eval.h"

static bool is_unknown(const struct dw_node *node, void *evaluator) {
    const struct dw_evaluator *e = evaluator;
    return node->op == DW_OP_BLOCK ||
           (node->op == DW_OP_CONTEXT && e->event->context.kind == DW_NULL);
}

static enum dw_truth foresee(struct dw_evaluator *e, const struct dw_node *node);

static enum dw_truth of_junction(struct dw_evaluator *e, struct dw_node *const *operands,
                                 size_t count, enum dw_truth decisive) {
    enum dw_truth all = decisive == DW_NEVER ? DW_ALWAYS : DW_NEVER;
    for (size_t i = 0; i < count && all != decisive; i++) {
        enum dw_truth next = operands[i] ? foresee(e, operands[i]) : all;
        if (next == decisive || next == DW_EITHER)
            all = next;
    }
    return all;
}

static enum dw_truth of_choice(struct dw_evaluator *e, const struct dw_node *node) {
    enum dw_truth test = foresee(e, node->kids[0]);
    if (test != DW_EITHER)
        return foresee(e, node->kids[test == DW_ALWAYS ? 1 : 2]);
    enum dw_truth yes = foresee(e, node->kids[1]);
    return yes == foresee(e, node->kids[2]) ? yes : DW_EITHER;
}

static enum dw_truth foresee(struct dw_evaluator *e, const struct dw_node *node) {
    if (node->op == DW_OP_AND || node->op == DW_OP_OR)
        return of_junction(e, node->kids, node->count,
                           node->op == DW_OP_AND ? DW_NEVER : DW_ALWAYS);
    if (node->op == DW_OP_IF)
        return of_choice(e, node);
    if (node->op == DW_OP_NOT) {
        enum dw_truth operand = foresee(e, node->kids[0]);
        return operand == DW_EITHER ? operand : operand == DW_NEVER ? DW_ALWAYS : DW_NEVER;
    }
    bool truth;
    if (dw_node_find(node, is_unknown, e) || !dw_eval_test(e, node, &truth))
        return DW_EITHER;
    return truth ? DW_ALWAYS : DW_NEVER;
}

enum dw_truth dw_rule_foresee(const struct dw_policy *p, size_t rule,
                              const struct dw_event *request) {
    SCOPED(arena_free) struct arena scratch = { 0 };
    struct dw_evaluator e = { p, request, .scratch = &scratch };
    const struct dw_rule *r = &p->rules[rule];
    struct dw_node *const tests[] = { r->action, r->principal, r->resource, r->condition };
    return of_junction(&e, tests, COUNT(tests), DW_NEVER);
}
