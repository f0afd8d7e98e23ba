#include "policy/tools/gate.h"

#include "dogwood/foresee.h"
#include "policy/fields.h"
#include "policy/history/history.h"
#include "policy/tools/arguments.h"
#include "policy/tools/fit.h"

static struct tool_gate *refuse(struct tool_gate *g, const char *gate, const char *reason) {
    g->gate = gate;
    g->reason = reason;
    return g;
}

struct tool_gate *tool_gate_prepare(struct arena *a, const struct roster *r, const char *tool,
                                    const struct dw_value *arguments) {
    struct tool_gate *g = arena_alloc(a, 1, sizeof *g);
    const struct listed *listed = roster_tool(r, slice_of(tool));
    if (!r->accepted)
        return refuse(g, "catalog",
                      "cannot be called, because the MCP tool catalog is not accepted; the client "
                      "must list tools first, with tools/list");
    if (!listed)
        return refuse(g, "catalog",
                      "cannot be called, because the tool is not in the accepted MCP catalog; the "
                      "client must list tools first, and spell the name as the list does");
    if (r->misfit)
        return refuse(g, "policy-mismatch",
                      arena_format(a,
                                   "cannot be called until the operator corrects a rule that does "
                                   "not fit this server's tools: %s",
                                   r->misfit));
    struct dw_field *input = arena_alloc(a, 1, sizeof *input);
    input->name = SLICE("input");
    if ((g->problem = arguments_conform(a, &listed->input, arguments, &input->value)))
        return g;
    g->context = value_record(input, 1);
    g->part = (struct tool_part){ arena_copy(a, r->type),
                                  arguments_to_keep(a, arguments, &input->value) };
    size_t *excused = arena_alloc(a, listed->excused_count, sizeof *excused);
    for (; g->excused_count < listed->excused_count; g->excused_count++)
        excused[g->excused_count] = listed->excused[g->excused_count];
    g->excused = excused;
    return g;
}

static bool is_excused(const struct tool_gate *g, size_t rule) {
    for (size_t i = 0; i < g->excused_count; i++)
        if (g->excused[i] == rule)
            return true;
    return false;
}

struct dw_decision tool_gate_sift(const struct tool_gate *g, struct dw_decision decision) {
    size_t first = 0;
    while (first < decision.error_count && is_excused(g, decision.errors[first].rule))
        first++;
    decision.errors += first;
    decision.error_count -= first;
    return decision;
}

static bool first_gate_is_shut(const struct rules *rules, const struct dw_event *call) {
    bool possible = false;
    for (size_t i = 0; i < rules->count; i++) {
        enum dw_truth truth = dw_rule_foresee(rules->policy, i, call);
        if (!dw_rule_forbids(rules->policy, i))
            possible |= truth != DW_NEVER;
        else if (truth == DW_ALWAYS && !rules->labels[i].ask_seconds)
            return true;
    }
    return !possible;
}

/* A rule that may be excused promises nothing. */
static bool second_gate_is_shut(const struct rules *rules, const struct dw_event *call) {
    for (size_t i = 0; i < rules->count; i++) {
        const struct dw_rule *rule = dw_policy_rule(rules->policy, i);
        if (rule->forbids && !rules->labels[i].ask_seconds &&
            dw_rule_foresee(rules->policy, i, call) == DW_ALWAYS &&
            !fit_is_optional(rule, call->action))
            return true;
    }
    return false;
}

bool tool_gate_is_shut(const struct rules *rules, const struct config *c,
                       const struct mcp_config *server, const char *tool) {
    SCOPED(arena_free) struct arena a = { 0 };
    const struct request r = { ACTION_MCP_CALL, .mcp = { server->name, "tools/call", tool } };
    struct event event = event_of_request(&a, &r, c);
    struct shown first, second;
    history_shape(&first, &event, 0);
    event.tool.type = slice_of(arena_format(&a, "%s::Action", server->space));
    history_shape_tool(&second, &event, 0, &(struct dw_value){ .kind = DW_NULL });
    return first_gate_is_shut(rules, &first.event) || second_gate_is_shut(rules, &second.event);
}
