/* gate.h: the second gate of a tools/call, which is the tool's own action. */
#pragma once

#include "dogwood/engine.h"
#include "policy/event.h"
#include "policy/rules.h"
#include "policy/tools/roster.h"

/* One call, made ready. It has a `gate`, a `problem` or a `part`. */
struct tool_gate {
    const char *gate, *reason; /* The list of tools does not admit it. As for policy_refuse. */
    const char *problem;       /* Its arguments do not conform. */

    struct tool_part part;
    struct dw_value context; /* Holds only what rules read, so each finds the types it expects. */
    const size_t *excused;
    size_t excused_count;
};

/* The result lives in `a` and borrows nothing, so the roster may change meanwhile. */
struct tool_gate *tool_gate_prepare(struct arena *a, const struct roster *r, const char *tool,
                                    const struct dw_value *arguments);

/* Afterwards the decision has errors only if one counts for this tool, and that one comes first. */
struct dw_decision tool_gate_sift(const struct tool_gate *g, struct dw_decision decision);

/* True only if one gate or the other denies every call of the tool, whatever the history. */
bool tool_gate_is_shut(const struct rules *rules, const struct config *c,
                       const struct mcp_config *server, const char *tool);
