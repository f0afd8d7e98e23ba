#include "dogwood/syntax/macro.h"

#include "dogwood/extension.h"

static const char default_macros[] =
    "def temporal count_within(?window, ?what) {\n"
    "    count for ($at: Timepoint). where formerly within ?window (?what && tp($at))\n"
    "};\n"
    "def temporal sum_within(?amount, ?window, ?what) {\n"
    "    sum ?amount for (?amount: Long), ($at: Timepoint).\n"
    "    where formerly within ?window (?what && tp($at))\n"
    "};\n"
    "def temporal count_distinct_within(?key, ?window, ?what) {\n"
    "    count for (?key: String). where formerly within ?window (?what)\n"
    "};\n"
    "def temporal bind(?name, ?value, ?test) {\n"
    "    exists (?name: Long). (?value == ?name && ?test)\n"
    "};\n";

const struct source dw_default_macros = { "the default macros",
                                          { default_macros, sizeof default_macros - 1 } };

/* One call of a macro. */
struct expansion {
    const struct dw_macro *macro;
    const struct dw_node *call;
    struct dw_node **arguments; /* Already expanded. */
    size_t serial;
};

static struct dw_node *expand(struct dw_expander *x, const struct dw_node *node,
                              const struct expansion *within, bool temporal);

static const struct dw_macro *find_macro(const struct dw_expander *x, const struct dw_node *call,
                                         bool temporal) {
    const struct dw_file *files[] = { x->file, x->library };
    for (size_t f = 0; f < COUNT(files); f++)
        for (size_t i = 0; i < files[f]->macro_count; i++)
            if (slice_eq(files[f]->macros[i].name, call->name))
                return &files[f]->macros[i];
    if (dw_report_unseen(x->report, call->focus))
        return NULL;
    struct suggestion hint = { .typed = call->name };
    for (size_t f = 0; f < COUNT(files); f++)
        for (size_t i = 0; i < files[f]->macro_count; i++)
            suggestion_offer(&hint, files[f]->macros[i].name);
    if (temporal)
        dw_words_offer(&hint, "tp decimal");
    else
        dw_function_offer(&hint, false);
    dw_report_add(x->report, call->focus, &hint, "unknown macro `%.*s`", SLICE_ARG(call->name));
    return NULL;
}

static bool call_fits(struct dw_expander *x, const struct dw_node *call, const struct dw_macro *m,
                      bool temporal) {
    if (m->temporal != temporal)
        return dw_error(x->report, call->focus, "`%.*s` is a %s macro; call it %s `temporal { }`",
                        SLICE_ARG(m->name), m->temporal ? "temporal" : "Cedar",
                        m->temporal ? "inside" : "outside");
    if (m->parameter_count != call->count)
        return dw_error(x->report, call->focus, "`%.*s` takes %zu argument%s, not %zu",
                        SLICE_ARG(m->name), m->parameter_count, m->parameter_count == 1 ? "" : "s",
                        call->count);
    return true;
}

static struct dw_node *expand_call(struct dw_expander *x, const struct dw_node *call,
                                   bool temporal) {
    const struct dw_macro *m = find_macro(x, call, temporal);
    bool sound = m && m->body && call_fits(x, call, m, temporal);
    struct expansion e = { m, call, arena_alloc(x->arena, call->count, sizeof *e.arguments),
                           x->expansions++ };
    /* A call on the wrong side of `temporal { }` makes the calls in its arguments wrong too. */
    for (size_t i = 0; (!m || m->temporal == temporal) && i < call->count; i++) {
        e.arguments[i] = expand(x, call->kids[i], NULL, temporal);
        sound = sound && e.arguments[i];
    }
    if (!sound)
        return NULL;
    struct dw_node *result = expand(x, m->body, &e, temporal);
    if (result && m->body->op != DW_OP_PARAMETER)
        result->span = call->span;
    else if (result && temporal && !dw_shape_check(result, x->report))
        return NULL; /* A temporal body that is no aggregate is a condition. */
    return result;
}

/* The node itself, without its kids. */
static struct dw_node *copy(struct dw_expander *x, const struct dw_node *node,
                            const struct expansion *within) {
    size_t before = x->nodes;
    x->nodes += dw_node_weight(node);
    if (x->nodes > DW_MAX_NODES) {
        if (before <= DW_MAX_NODES)
            dw_report_add(x->report, within ? within->call->span : node->span, NULL,
                          "expansion passes the limit of %d syntax nodes", DW_MAX_NODES);
        return NULL;
    }
    struct dw_node *out = arena_alloc(x->arena, 1, sizeof *out);
    *out = *node;
    out->kids = NULL;
    out->count = 0;
    out->depth = 1;
    /* The author can mend the call, but not the library. */
    if (within && node->span.source != within->call->span.source)
        out->span = out->focus = within->call->span;
    if (within && node->op == DW_OP_FRESH) {
        out->op = DW_OP_VARIABLE;
        out->name =
            slice_of(arena_format(x->arena, "%.*s#%zu", SLICE_ARG(node->name), within->serial));
    }
    return out;
}

static struct dw_node *substitute(struct dw_expander *x, const struct dw_node *parameter,
                                  const struct expansion *within, bool temporal) {
    size_t i = 0;
    while (!slice_eq(within->macro->parameters[i], parameter->name))
        i++;
    const struct dw_node *argument = within->arguments[i];
    if (parameter->count == 0 || argument->op == DW_OP_PREDICATE)
        return expand(x, argument, NULL, temporal);
    dw_report_add(x->report, argument->span, NULL,
                  "`%.*s` adds fields to this argument, so it must be a single predicate",
                  SLICE_ARG(within->macro->name));
    return NULL;
}

/* So that a decision need not build the set. */
static void fold_set(struct arena *a, struct dw_node *set) {
    for (size_t i = 0; i < set->count; i++)
        if (set->kids[i]->op != DW_OP_LITERAL)
            return;
    struct dw_value *items = arena_alloc(a, set->count, sizeof *items);
    for (size_t i = 0; i < set->count; i++)
        items[i] = set->kids[i]->value;
    set->value = (struct dw_value){ .kind = DW_SET, .set = { items, set->count } };
}

static bool adopt(struct dw_expander *x, struct dw_node *node, struct dw_node *kid,
                  struct span at) {
    if (kid->depth >= DW_MAX_DEPTH)
        return dw_error(x->report, at, "expansion passes the limit of %d levels of nesting",
                        DW_MAX_DEPTH);
    *ARENA_PUSH(x->arena, node->kids, node->count) = kid;
    if (kid->depth >= node->depth)
        node->depth = kid->depth + 1;
    return true;
}

/* A body holds no call and an expanded argument no parameter, so the recursion is at most three
 * trees deep. */
static struct dw_node *expand(struct dw_expander *x, const struct dw_node *node,
                              const struct expansion *within, bool temporal) {
    if (node->op == DW_OP_CALL)
        return expand_call(x, node, temporal);
    if (!within && (node->op == DW_OP_PARAMETER || node->op == DW_OP_FRESH)) {
        dw_report_add(x->report, node->focus, NULL, "`%.*s` can only be used in a macro's body",
                      SLICE_ARG(node->name));
        return NULL;
    }
    struct dw_node *out =
        node->op == DW_OP_PARAMETER ? substitute(x, node, within, temporal) : copy(x, node, within);
    if (!out)
        return NULL;
    bool sound = true;
    temporal = temporal || node->op == DW_OP_BLOCK || node->op == DW_OP_OBLIGATION;
    /* A rule's own text is read to its end, for the other errors in it. */
    for (size_t i = 0; (sound || !within) && x->nodes <= DW_MAX_NODES && i < node->count; i++) {
        struct dw_node *kid = expand(x, node->kids[i], within, temporal);
        sound = sound && kid && adopt(x, out, kid, within ? within->call->span : node->span);
    }
    if (!sound || x->nodes > DW_MAX_NODES)
        return NULL;
    if (node->op == DW_OP_SET)
        fold_set(x->arena, out);
    return out;
}

struct dw_node *dw_expand(struct dw_expander *x, const struct dw_node *expression) {
    return expand(x, expression, NULL, false);
}
