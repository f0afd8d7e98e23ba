#include "dogwood/syntax/tree.h"

#include "dogwood/limits.h"

const struct dw_node *dw_node_find(const struct dw_node *node,
                                   bool (*test)(const struct dw_node *node, void *context),
                                   void *context) {
    if (!node || test(node, context))
        return node;
    for (size_t i = 0; i < node->count; i++) {
        const struct dw_node *found = dw_node_find(node->kids[i], test, context);
        if (found)
            return found;
    }
    return NULL;
}

/* Removes the last name of a dotted path, if it is `name`. */
static bool drop_last(struct slice *dotted, struct slice name) {
    const char *dot = memrchr(dotted->ptr, '.', dotted->len);
    size_t start = dot ? (size_t)(dot - dotted->ptr) + 1 : 0;
    if (!dotted->len || !slice_eq((struct slice){ dotted->ptr + start, dotted->len - start }, name))
        return false;
    dotted->len = dot ? start - 1 : 0;
    return true;
}

bool dw_node_is_context(const struct dw_node *node, const char *dotted) {
    struct slice rest = slice_of(dotted);
    while (node->op == DW_OP_ATTRIBUTE && drop_last(&rest, node->name))
        node = node->kids[0];
    return node->op == DW_OP_CONTEXT && rest.len == 0;
}

bool dw_path_is(struct dw_path path, const char *dotted) {
    struct slice rest = slice_of(dotted);
    while (path.count && drop_last(&rest, path.names[path.count - 1]))
        path.count--;
    return path.count == 0 && rest.len == 0;
}

static bool slices_alike(const struct slice *a, const struct slice *b, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!slice_eq(a[i], b[i]))
            return false;
    return true;
}

bool dw_node_alike(const struct dw_node *a, const struct dw_node *b) {
    if (a->op != b->op || a->count != b->count || a->index != b->index ||
        a->pattern.count != b->pattern.count || a->path.count != b->path.count ||
        !slice_eq(a->name, b->name) || !dw_value_same(&a->value, &b->value) ||
        !slices_alike(a->pattern.runs, b->pattern.runs, a->pattern.count) ||
        !slices_alike(a->path.names, b->path.names, a->path.count))
        return false;
    for (size_t i = 0; i < a->count; i++)
        if (!dw_node_alike(a->kids[i], b->kids[i]))
            return false;
    return true;
}

size_t dw_node_weight(const struct dw_node *node) {
    const struct dw_value *v = &node->value;
    size_t bytes = node->name.len;
    if (v->kind == DW_STRING || v->kind == DW_RAW_DECIMAL)
        bytes += v->string.len;
    if (v->kind == DW_ENTITY)
        bytes += v->entity.id.len;
    for (size_t i = 0; i < node->pattern.count; i++)
        bytes += node->pattern.runs[i].len + 1;
    return 1 + bytes / DW_NODE_BYTES;
}

int64_t dw_node_horizon(const struct dw_node *node) {
    int64_t farthest = 0;
    for (size_t i = 0; i < node->count; i++) {
        int64_t horizon = dw_node_horizon(node->kids[i]);
        if (horizon > farthest)
            farthest = horizon;
    }
    if (dw_op_looks_back(node->op) && node->kids[0]->value.number > 0)
        dw_op_apply(DW_OP_ADD, farthest, node->kids[0]->value.number, &farthest);
    return farthest;
}

/* Taking each inner run at its first occurrence leaves the most room for those after it, so there
 * is never a reason to go back. */
int64_t dw_unit_seconds(struct slice unit) {
    static const struct {
        const char *name;
        int64_t seconds;
    } units[] = { { "s", 1 }, { "m", 60 }, { "h", 3600 }, { "d", 86400 } };
    for (size_t i = 0; i < COUNT(units); i++)
        if (slice_is(unit, units[i].name))
            return units[i].seconds;
    return 0;
}

bool dw_seconds_of(struct slice text, int64_t *seconds) {
    struct slice digits = { text.ptr, 0 };
    while (digits.len < text.len && text.ptr[digits.len] >= '0' && text.ptr[digits.len] <= '9')
        digits.len++;
    if (digits.len == 0 || !slice_skip(&text, digits) || !dw_unit_seconds(text))
        return false;
    uint64_t n;
    bool fits = slice_to_u64(digits, INT64_MAX, &n);
    dw_op_apply(DW_OP_MULTIPLY, fits ? (int64_t)n : INT64_MAX, dw_unit_seconds(text), seconds);
    return true;
}

bool dw_pattern_matches(struct dw_pattern pattern, struct slice text) {
    if (pattern.count == 1)
        return slice_eq(text, pattern.runs[0]);
    struct slice last = pattern.runs[pattern.count - 1];
    if (!slice_skip(&text, pattern.runs[0]) || !slice_ends(text, last))
        return false;
    text.len -= last.len;
    for (size_t i = 1; i + 1 < pattern.count; i++) {
        struct slice run = pattern.runs[i];
        if (run.len == 0)
            continue;
        const char *found = text.len ? memmem(text.ptr, text.len, run.ptr, run.len) : NULL;
        if (!found)
            return false;
        text = (struct slice){ found + run.len, text.len - (size_t)(found - text.ptr) - run.len };
    }
    return true;
}

bool dw_op_orders(enum dw_op op, int64_t left, int64_t right) {
    if (left < right)
        return op == DW_OP_LT || op == DW_OP_LE || op == DW_OP_NE;
    if (left > right)
        return op == DW_OP_GT || op == DW_OP_GE || op == DW_OP_NE;
    return op == DW_OP_EQ || op == DW_OP_LE || op == DW_OP_GE;
}

bool dw_op_apply(enum dw_op op, int64_t left, int64_t right, int64_t *out) {
    __int128 exact = op == DW_OP_ADD        ? (__int128)left + right
                     : op == DW_OP_SUBTRACT ? (__int128)left - right
                                            : (__int128)left * right;
    *out = exact > INT64_MAX ? INT64_MAX : exact < INT64_MIN ? INT64_MIN : (int64_t)exact;
    return *out == exact;
}
