/* A formula at a timepoint turns one row of bindings into the set of rows that extend it and
 * satisfy the formula. Nothing is indexed, cached or forgotten. */
#include "oracle.h"

#include "dogwood/limits.h"
#include "dogwood/program.h"

struct moment {
    struct dw_event event;
    bool declared; /* Both its action and its kind. */
    struct dw_value timepoint;
};

struct oracle {
    const struct dw_policy *policy;
    struct moment *moments;
    size_t count, cap, skipped;
};

/* A row is an array with a cell for each of the block's variables, null while it is unbound. */
typedef const struct dw_value *cell;

/* A set of rows. Zeroed memory is empty. */
struct rows {
    cell *cells;
    size_t count, cap;
};

struct query {
    const struct oracle *history;
    const struct dw_event *request;
    size_t width;           /* Of a row; at least 1. */
    cell keys[DW_MAX_PINS]; /* The request's value for each key. */
    struct arena values;    /* Those that terms compute. */
};

static void rows_free(struct rows *set) {
    free(set->cells);
}

static const cell *row_at(const struct query *q, const struct rows *set, size_t n) {
    return &set->cells[n * q->width];
}

static bool rows_same(const struct query *q, const cell *a, const cell *b) {
    for (size_t v = 0; v < q->width; v++)
        if (a[v] != b[v] && (!a[v] || !b[v] || !dw_value_same(a[v], b[v])))
            return false;
    return true;
}

static void rows_add(const struct query *q, struct rows *set, const cell *row) {
    for (size_t n = 0; n < set->count; n++)
        if (rows_same(q, row_at(q, set, n), row))
            return;
    set->cells = xgrow(set->cells, set->count, &set->cap, q->width * sizeof(cell));
    memcpy(&set->cells[set->count++ * q->width], row, q->width * sizeof(cell));
}

/* Adds each row of `from`, with only the variables in `kept`. */
static void project(const struct query *q, const struct rows *from, uint64_t kept,
                    struct rows *out) {
    for (size_t n = 0; n < from->count; n++) {
        cell row[DW_MAX_VARIABLES];
        for (size_t v = 0; v < q->width; v++)
            row[v] = kept >> v & 1 ? row_at(q, from, n)[v] : NULL;
        rows_add(q, out, row);
    }
}

/* Adds to `out` the extensions of `b` that satisfy `f` at moment `i`. */
static void rows(struct query *q, const struct dw_node *f, size_t i, const cell *b,
                 struct rows *out);

static bool holds(struct query *q, const struct dw_node *f, size_t i, const cell *b) {
    SCOPED(rows_free) struct rows found = { 0 };
    rows(q, f, i, b, &found);
    return found.count > 0;
}

static cell keep(struct query *q, struct dw_value v) {
    struct dw_value *kept = arena_alloc(&q->values, 1, sizeof *kept);
    *kept = v;
    return kept;
}

static cell keep_long(struct query *q, __int128 n) {
    int64_t clamped = n > INT64_MAX ? INT64_MAX : n < INT64_MIN ? INT64_MIN : (int64_t)n;
    return keep(q, (struct dw_value){ .kind = DW_LONG, .number = clamped });
}

static cell aggregate(struct query *q, const struct dw_node *t, size_t i, const cell *b) {
    SCOPED(rows_free) struct rows all = { 0 };
    /* The rows differ only in the aggregate's own variables, as every other one that is free in the
     * body is already bound. So they are the distinct tuples. */
    rows(q, dw_node_last(t), i, b, &all);
    if (t->op == DW_OP_COUNT)
        return keep_long(q, all.count);
    __int128 total = 0;
    for (size_t n = 0; n < all.count; n++) {
        cell amount = row_at(q, &all, n)[t->kids[0]->index];
        if (amount && amount->kind == DW_LONG)
            total += amount->number;
    }
    return keep_long(q, total);
}

static cell scope_attribute(struct query *q, const struct dw_value *who, struct slice name) {
    const struct dw_event *request = q->request;
    const struct dw_entity *entity =
        dw_entity_find(request->entities, request->entity_count, who->entity);
    cell supplied = entity ? dw_value_member(&entity->attributes, name) : NULL;
    if (supplied || (!slice_is(name, "id") && !slice_is(name, "type")))
        return supplied;
    struct slice text = slice_is(name, "id") ? who->entity.id : who->entity.type;
    return keep(q, (struct dw_value){ .kind = DW_STRING, .string = text });
}

static cell term(struct query *q, const struct dw_node *t, size_t i, const cell *b);

static cell array(struct query *q, const struct dw_node *t, size_t i, const cell *b) {
    struct dw_value *items = arena_alloc(&q->values, t->count, sizeof *items);
    for (size_t k = 0; k < t->count; k++) {
        cell item = term(q, t->kids[k], i, b);
        if (!item)
            return NULL;
        items[k] = *item;
    }
    return keep(q, (struct dw_value){ .kind = DW_SET, .set = { items, t->count } });
}

static bool are_longs(cell left, cell right) {
    return left && right && left->kind == DW_LONG && right->kind == DW_LONG;
}

static cell arithmetic(struct query *q, const struct dw_node *t, size_t i, const cell *b) {
    cell left = term(q, t->kids[0], i, b), right = term(q, t->kids[1], i, b);
    int64_t saturated;
    if (!are_longs(left, right))
        return NULL;
    dw_op_apply(t->op, left->number, right->number, &saturated);
    return keep_long(q, saturated);
}

/* Null if the term is undefined. */
static cell term(struct query *q, const struct dw_node *t, size_t i, const cell *b) {
    const struct dw_event *request = q->request;
    cell owner;
    switch (t->op) {
    case DW_OP_LITERAL:
        return &t->value;
    case DW_OP_VARIABLE:
        return b[t->index];
    case DW_OP_WILDCARD:
        return NULL;
    case DW_OP_CONTEXT:
        return &request->context;
    case DW_OP_PRINCIPAL:
        return request->principal.kind == DW_ENTITY ? &request->principal : NULL;
    case DW_OP_RESOURCE:
        return request->resource.kind == DW_ENTITY ? &request->resource : NULL;
    case DW_OP_ATTRIBUTE:
        owner = term(q, t->kids[0], i, b);
        if (owner == &request->principal || owner == &request->resource)
            return scope_attribute(q, owner, t->name);
        return dw_value_member(owner, t->name);
    case DW_OP_SET:
        return t->value.kind == DW_SET ? &t->value : array(q, t, i, b);
    case DW_OP_COUNT:
    case DW_OP_SUM:
        return aggregate(q, t, i, b);
    default:
        return arithmetic(q, t, i, b);
    }
}

static bool is_unbound(const struct dw_node *t, const cell *b) {
    return t->op == DW_OP_VARIABLE && !b[t->index];
}

/* Binds `t` to `v` if it is an unbound variable, and otherwise compares them. */
static bool unify(struct query *q, const struct dw_node *t, cell v, size_t i, cell *row) {
    if (v && is_unbound(t, row))
        row[t->index] = v;
    cell own = v ? term(q, t, i, row) : NULL;
    return own && dw_value_same(own, v);
}

static cell logged_at(const struct moment *m, const struct dw_node *field) {
    return dw_value_at(&m->event.logged, field->path.names, field->path.count);
}

static bool matches(struct query *q, const struct dw_node *predicate, size_t i, cell *row) {
    const struct moment *m = &q->history->moments[i];
    if (!dw_uid_eq(m->event.action, predicate->value.entity) ||
        !slice_eq(m->event.kind, predicate->name) || (m->event.unsure && !predicate->wary))
        return false;
    for (size_t k = 0; k < predicate->count; k++) {
        const struct dw_node *field = predicate->kids[k];
        cell v = logged_at(m, field);
        if (!v)
            return false;
        if (field->op == DW_OP_FIELD_LIKE
                ? v->kind != DW_STRING || !dw_pattern_matches(field->pattern, v->string)
                : field->kids[0]->op != DW_OP_WILDCARD && !unify(q, field->kids[0], v, i, row))
            return false;
    }
    return true;
}

static bool compares(struct query *q, const struct dw_node *f, size_t i, cell *row) {
    for (size_t side = 0; f->op == DW_OP_EQ && side < 2; side++)
        if (is_unbound(f->kids[side], row))
            return unify(q, f->kids[side], term(q, f->kids[1 - side], i, row), i, row);
    cell left = term(q, f->kids[0], i, row), right = term(q, f->kids[1], i, row);
    if (f->op == DW_OP_EQ || f->op == DW_OP_NE)
        return left && right && dw_value_same(left, right) == (f->op == DW_OP_EQ);
    return are_longs(left, right) && dw_op_orders(f->op, left->number, right->number);
}

/* A predicate, `tp` or comparison, each of which gives at most one row. */
static void atom(struct query *q, const struct dw_node *f, size_t i, const cell *b,
                 struct rows *out) {
    cell row[DW_MAX_VARIABLES];
    memcpy(row, b, q->width * sizeof(cell));
    if (f->op == DW_OP_PREDICATE ? matches(q, f, i, row)
        : f->op == DW_OP_TP      ? unify(q, f->kids[0], &q->history->moments[i].timepoint, i, row)
                                 : compares(q, f, i, row))
        rows_add(q, out, row);
}

/* Whether moment `j` is in the request's slice of the history. */
static bool mine(const struct query *q, size_t j) {
    const struct dw_event_schema *events = &q->history->policy->events;
    const struct moment *m = &q->history->moments[j];
    for (size_t k = 0; k < events->key_count; k++) {
        cell logged = logged_at(m, events->keys[k]);
        if (!m->declared || !logged || !q->keys[k] || !dw_value_same(logged, q->keys[k]))
            return false;
    }
    return true;
}

static bool near(const struct query *q, const struct dw_node *f, size_t i, size_t j) {
    const struct moment *moments = q->history->moments;
    __int128 distance = (__int128)moments[i].event.time - moments[j].event.time;
    return distance >= 0 && distance <= f->kids[0]->value.number;
}

static void conjunction(struct query *q, const struct dw_node *f, size_t i, const cell *b,
                        struct rows *out) {
    SCOPED(rows_free) struct rows so_far = { 0 };
    rows(q, f->kids[0], i, b, &so_far);
    for (size_t k = 1; k < f->count && so_far.count; k++) {
        struct rows next = { 0 };
        for (size_t n = 0; n < so_far.count; n++)
            rows(q, f->kids[k], i, row_at(q, &so_far, n), k + 1 < f->count ? &next : out);
        rows_free(&so_far);
        so_far = next;
    }
}

static void previous(struct query *q, const struct dw_node *f, size_t i, const cell *b,
                     struct rows *out) {
    for (size_t j = i; j-- > 0;)
        if (mine(q, j)) {
            if (near(q, f, i, j))
                rows(q, f->kids[1], j, b, out);
            return;
        }
}

/* Whether `f` holds at each of the request's moments after `j`, up to and including `i`. */
static bool lasts(struct query *q, const struct dw_node *f, size_t j, size_t i, const cell *c) {
    for (size_t k = i; k > j; k--)
        if (mine(q, k) && !holds(q, f, k, c))
            return false;
    return true;
}

static void formerly(struct query *q, const struct dw_node *f, size_t i, const cell *b,
                     struct rows *out) {
    for (size_t j = 0; j <= i; j++)
        if (near(q, f, i, j) && mine(q, j))
            rows(q, f->kids[1], j, b, out);
}

static void since(struct query *q, const struct dw_node *f, size_t i, const cell *b,
                  struct rows *out) {
    for (size_t j = 0; j <= i; j++) {
        if (!near(q, f, i, j) || !mine(q, j))
            continue;
        SCOPED(rows_free) struct rows anchored = { 0 };
        rows(q, f->kids[2], j, b, &anchored);
        for (size_t n = 0; n < anchored.count; n++)
            if (lasts(q, f->kids[1], j, i, row_at(q, &anchored, n)))
                rows_add(q, out, row_at(q, &anchored, n));
    }
}

/* Each binder has a variable of its own, so there is no outer one to put back. */
static void exists(struct query *q, const struct dw_node *f, size_t i, const cell *b,
                   struct rows *out) {
    SCOPED(rows_free) struct rows witnesses = { 0 };
    rows(q, f->kids[1], i, b, &witnesses);
    project(q, &witnesses, ~f->kids[0]->free, out);
}

static void rows(struct query *q, const struct dw_node *f, size_t i, const cell *b,
                 struct rows *out) {
    switch (f->op) {
    case DW_OP_AND:
        conjunction(q, f, i, b, out);
        break;
    case DW_OP_NOT:
        if (!holds(q, f->kids[0], i, b))
            rows_add(q, out, b);
        break;
    case DW_OP_EXISTS:
        exists(q, f, i, b, out);
        break;
    case DW_OP_FORMERLY:
        formerly(q, f, i, b, out);
        break;
    case DW_OP_PREVIOUS:
        previous(q, f, i, b, out);
        break;
    case DW_OP_SINCE:
        since(q, f, i, b, out);
        break;
    default:
        atom(q, f, i, b, out);
    }
}

bool oracle_holds(const struct oracle *h, size_t block) {
    const struct dw_event *request = &h->moments[h->count - 1].event;
    static const cell nothing_bound[DW_MAX_VARIABLES];
    const struct dw_block *b = &h->policy->blocks[block];
    struct query q = { h, request, b->variable_count ? b->variable_count : 1, { 0 }, { 0 } };
    for (size_t k = 0; k < h->policy->events.key_count; k++)
        q.keys[k] = term(&q, h->policy->events.keys[k]->kids[0], h->count - 1, nothing_bound);
    bool truth = holds(&q, b->formula, h->count - 1, nothing_bound);
    arena_free(&q.values);
    return truth;
}

void oracle_observe(struct oracle *h, const struct dw_event *event) {
    h->moments = xgrow(h->moments, h->count, &h->cap, sizeof *h->moments);
    h->moments[h->count] = (struct moment){
        .event = *event,
        .declared = dw_events_kind(&h->policy->events, event->kind) &&
                    dw_table_find(&h->policy->schema.actions, event->action),
        .timepoint = { .kind = DW_LONG, .number = (int64_t)(h->count + h->skipped) },
    };
    h->count++;
}

void oracle_skip(struct oracle *h) {
    h->skipped++;
}

struct oracle *oracle_new(const struct dw_policy *p) {
    struct oracle *h = xcalloc(1, sizeof *h);
    h->policy = p;
    return h;
}

void oracle_free(struct oracle *h) {
    free(h->moments);
    free(h);
}
