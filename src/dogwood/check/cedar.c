/* cedar.c: Cedar's strict typing. A Bool's type may say that it is always or never true, and what
 * such a Bool makes unreachable is not checked. An expression with an error has the unknown type,
 * so that nothing more is said about it. */
#include "dogwood/check/checker.h"
#include "dogwood/extension.h"

/* The `has` and `hasTag` tests that are known to have passed. */
struct guards {
    const struct dw_node *test;
    const struct guards *next;
};

struct typed {
    const struct dw_type *type;
    const struct guards *guards; /* Those in force if it is true. They extend the ones given. */
};

typedef struct typed typing_rule(struct dw_checker *c, const struct dw_node *node,
                                 const struct guards *g);
static typing_rule infer;

static const struct dw_type *boolean(enum dw_truth truth) {
    static const struct dw_type types[] = {
        [DW_EITHER] = { .kind = DW_BOOL },
        [DW_ALWAYS] = { .kind = DW_BOOL, .truth = DW_ALWAYS },
        [DW_NEVER] = { .kind = DW_BOOL, .truth = DW_NEVER },
    };
    return &types[truth];
}

static enum dw_truth certainly(bool truth) {
    return truth ? DW_ALWAYS : DW_NEVER;
}

static enum dw_truth opposite(enum dw_truth truth) {
    return truth == DW_EITHER ? truth : certainly(truth == DW_NEVER);
}

static const struct dw_type *unknown(void) {
    return dw_type_plain(DW_NULL);
}

static bool add_weight(const struct dw_node *node, void *total) {
    *(size_t *)total += dw_node_weight(node);
    return false;
}

/* Whether `use`, a test or an access, is covered. */
static bool is_guarded(struct dw_checker *c, const struct guards *g, const struct dw_node *use) {
    size_t weight = 0;
    if (g)
        dw_node_find(use, add_weight, &weight);
    for (; g && c->steps <= DW_MAX_CHECK_STEPS; g = g->next, c->steps += weight)
        if (g->test->count == use->count && dw_node_alike(g->test->kids[0], use->kids[0]) &&
            (use->count == 2 ? dw_node_alike(g->test->kids[1], use->kids[1])
                             : slice_eq(g->test->name, use->name)))
            return true;
    return false;
}

static const struct guards *guard(struct dw_checker *c, const struct guards *g,
                                  const struct dw_node *test) {
    struct guards *more = arena_alloc(&c->scratch, 1, sizeof *more);
    *more = (struct guards){ test, g };
    return more;
}

/* What `a` and `b`, which both extend `base`, have in common. */
static const struct guards *shared(struct dw_checker *c, const struct guards *base,
                                   const struct guards *a, const struct guards *b) {
    const struct guards *both = base;
    for (; a && a != base; a = a->next)
        if (is_guarded(c, b, a->test))
            both = guard(c, both, a->test);
    return both;
}

/* `kinds` has a bit for each kind that is allowed. */
static struct typed expect_among(struct dw_checker *c, const struct dw_node *node,
                                 const struct guards *g, unsigned kinds, const char *wanted) {
    struct typed found = infer(c, node, g);
    if (found.type->kind == DW_NULL || (kinds >> found.type->kind & 1))
        return found;
    dw_report_add(&c->report, node->span, NULL, "expected %s, but this is `%s`", wanted,
                  dw_describe(c, found.type));
    return (struct typed){ unknown(), g };
}

static struct typed expect(struct dw_checker *c, const struct dw_node *node, const struct guards *g,
                           enum dw_kind kind) {
    char wanted[32];
    stpcpy(stpcpy(stpcpy(wanted, "`"), dw_kind_name(kind)), "`");
    return expect_among(c, node, g, 1U << kind, kind == DW_ENTITY ? "an entity" : wanted);
}

static const struct dw_type *expect_owner(struct dw_checker *c, const struct dw_node *node,
                                          const struct guards *g) {
    c->owner = node;
    return expect_among(c, node, g, 1 << DW_ENTITY | 1 << DW_RECORD, "a record or an entity").type;
}

/* The narrowest type that holds the values of two types that agree. It is `a` itself if that will
 * do, so that the large types of a schema are not copied. */
static struct dw_type *join(struct dw_checker *c, struct dw_type *a, const struct dw_type *b) {
    if (a == b || a->kind == DW_NULL || !dw_checker_step(c))
        return a;
    if (b->kind == DW_NULL)
        return dw_type_new(c, *b);
    struct dw_type out = *a;
    if (a->truth != b->truth)
        out.truth = DW_EITHER;
    if (a->kind == DW_SET)
        out.element = join(c, a->element, b->element);
    for (size_t i = 0; a->attributes != b->attributes && i < a->count; i++) {
        struct dw_type *wider = join(c, a->attributes[i].type, dw_counterpart(c, a, i, b)->type);
        if (wider == a->attributes[i].type)
            continue;
        if (out.attributes == a->attributes)
            out.attributes = memcpy(arena_alloc(&c->scratch, a->count, sizeof *a->attributes),
                                    a->attributes, a->count * sizeof *a->attributes);
        out.attributes[i].type = wider;
    }
    bool same =
        out.truth == a->truth && out.element == a->element && out.attributes == a->attributes;
    return same ? a : dw_type_new(c, out);
}

static bool require_agreement(struct dw_checker *c, const struct dw_node *node,
                              const struct dw_type *found, const struct dw_type *wanted) {
    if (dw_types_agree(c, found, wanted))
        return true;
    dw_report_mismatch(c, node, found, wanted);
    return false;
}

static struct typed literal(struct dw_checker *c, const struct dw_node *node,
                            const struct guards *g) {
    const struct dw_value *v = &node->value;
    return (struct typed){ v->kind == DW_BOOL ? boolean(certainly(v->truth))
                                              : dw_type_of_literal(c, v),
                           g };
}

static struct typed request_part(struct dw_checker *c, const struct dw_node *node,
                                 const struct guards *g) {
    return (struct typed){ dw_type_of_request(c, &c->target, node->op), g };
}

static struct typed block(struct dw_checker *c, const struct dw_node *node,
                          const struct guards *g) {
    (void)c;
    (void)node;
    return (struct typed){ boolean(DW_EITHER), g };
}

static struct typed conjunction(struct dw_checker *c, const struct dw_node *node,
                                const struct guards *g) {
    struct typed all = { boolean(DW_ALWAYS), g };
    for (size_t i = 0; i < node->count; i++) {
        struct typed next = expect(c, node->kids[i], all.guards, DW_BOOL);
        if (next.type->truth == DW_NEVER)
            return (struct typed){ next.type, g };
        if (next.type->truth != DW_ALWAYS)
            all.type = boolean(DW_EITHER);
        all.guards = next.guards;
    }
    return all;
}

static struct typed disjunction(struct dw_checker *c, const struct dw_node *node,
                                const struct guards *g) {
    struct typed any = { boolean(DW_NEVER), g };
    for (size_t i = 0; i < node->count && any.type->truth != DW_ALWAYS; i++) {
        struct typed next = expect(c, node->kids[i], g, DW_BOOL);
        if (any.type->truth == DW_NEVER || next.type->truth == DW_ALWAYS)
            any = (struct typed){ boolean(next.type->truth), next.guards };
        else if (next.type->truth != DW_NEVER)
            any.guards = shared(c, g, any.guards, next.guards);
    }
    return any;
}

static struct typed negation(struct dw_checker *c, const struct dw_node *node,
                             const struct guards *g) {
    return (struct typed){ boolean(opposite(expect(c, node->kids[0], g, DW_BOOL).type->truth)), g };
}

static struct typed choice(struct dw_checker *c, const struct dw_node *node,
                           const struct guards *g) {
    struct typed test = expect(c, node->kids[0], g, DW_BOOL);
    if (test.type->truth == DW_NEVER)
        return infer(c, node->kids[2], g);
    struct typed yes = infer(c, node->kids[1], test.guards);
    if (test.type->truth == DW_ALWAYS)
        return yes;
    struct typed no = infer(c, node->kids[2], g);
    if (!require_agreement(c, node->kids[2], no.type, yes.type))
        return (struct typed){ unknown(), g };
    return (struct typed){ join(c, dw_type_new(c, *yes.type), no.type),
                           shared(c, g, yes.guards, no.guards) };
}

static struct typed arithmetic(struct dw_checker *c, const struct dw_node *node,
                               const struct guards *g) {
    for (size_t i = 0; i < node->count; i++)
        expect(c, node->kids[i], g, DW_LONG);
    return (struct typed){ dw_type_plain(DW_LONG), g };
}

/* The value of a literal or of `action`; otherwise DW_NULL. Cedar's parser makes `&&` and `||` of
 * Bool literals into a literal. */
static struct dw_value constant(const struct dw_checker *c, const struct dw_node *node) {
    if (node->op == DW_OP_ACTION)
        return (struct dw_value){ .kind = DW_ENTITY, .entity = c->target.action->uid };
    if (node->op != DW_OP_AND && node->op != DW_OP_OR)
        return node->op == DW_OP_LITERAL ? node->value : (struct dw_value){ 0 };
    bool decisive = node->op == DW_OP_OR, truth = !decisive;
    for (size_t i = 0; i < node->count; i++) {
        struct dw_value operand = constant(c, node->kids[i]);
        if (operand.kind != DW_BOOL)
            return (struct dw_value){ 0 };
        if (operand.truth == decisive)
            truth = decisive;
    }
    return (struct dw_value){ .kind = DW_BOOL, .truth = truth };
}

static struct typed equality(struct dw_checker *c, const struct dw_node *node,
                             const struct guards *g) {
    const struct dw_type *left = infer(c, node->kids[0], g).type;
    const struct dw_type *right = infer(c, node->kids[1], g).type;
    struct dw_value a = constant(c, node->kids[0]), b = constant(c, node->kids[1]);
    enum dw_truth truth = DW_EITHER;
    if (left->kind == DW_ENTITY && right->kind == DW_ENTITY && !slice_eq(left->name, right->name))
        truth = DW_NEVER;
    else if (a.kind != DW_NULL && b.kind != DW_NULL)
        truth = certainly(dw_value_equal(&a, &b));
    else
        require_agreement(c, node->kids[1], right, left);
    return (struct typed){ boolean(node->op == DW_OP_EQ ? truth : opposite(truth)), g };
}

static struct typed ordering(struct dw_checker *c, const struct dw_node *node,
                             const struct guards *g) {
    const struct dw_type *left = infer(c, node->kids[0], g).type;
    const struct dw_type *right = infer(c, node->kids[1], g).type;
    const struct dw_type *either = left->kind == DW_NULL ? right : left;
    enum dw_kind kind = either->kind;
    if (kind == DW_NULL || kind == DW_LONG || kind == DW_DATETIME || kind == DW_DURATION)
        require_agreement(c, node->kids[1], right, left);
    else
        dw_report_add(&c->report, node->span, NULL, "`%s` cannot be ordered%s",
                      dw_describe(c, either),
                      kind == DW_DECIMAL ? " this way; use `.lessThan()` or `.greaterThan()`" : "");
    return (struct typed){ boolean(DW_EITHER), g };
}

/* Known only if an action is tested against entities that are all constants. */
static enum dw_truth action_membership(const struct dw_checker *c, const struct dw_node *node) {
    const struct dw_node *whole = node->kids[1];
    struct dw_value member = constant(c, node->kids[0]);
    if (member.kind != DW_ENTITY || !dw_is_action_type(member.entity.type))
        return DW_EITHER;
    bool listed = whole->op == DW_OP_SET, found = false;
    for (size_t i = 0; i < (listed ? whole->count : 1); i++) {
        struct dw_value group = constant(c, listed ? whole->kids[i] : whole);
        if (group.kind != DW_ENTITY)
            return DW_EITHER;
        found = found || dw_action_in(&c->policy->schema, member.entity, &group);
    }
    return certainly(found);
}

static struct typed membership(struct dw_checker *c, const struct dw_node *node,
                               const struct guards *g) {
    const struct dw_schema *schema = &c->policy->schema;
    const struct dw_type *member = expect(c, node->kids[0], g, DW_ENTITY).type;
    const struct dw_type *whole = infer(c, node->kids[1], g).type;
    const struct dw_type *group = whole->kind == DW_SET ? whole->element : whole;
    if (member->kind == DW_NULL || group->kind == DW_NULL)
        return (struct typed){ boolean(DW_EITHER), g };
    if (group->kind != DW_ENTITY) {
        dw_report_add(&c->report, node->kids[1]->span, NULL,
                      "expected an entity or a set of them, but this is `%s`",
                      dw_describe(c, whole));
        return (struct typed){ boolean(DW_EITHER), g };
    }
    bool possible = dw_table_within(&schema->entities, dw_schema_entity(schema, member->name),
                                    dw_schema_entity(schema, group->name));
    return (struct typed){ boolean(possible ? action_membership(c, node) : DW_NEVER), g };
}

static struct typed type_test(struct dw_checker *c, const struct dw_node *node,
                              const struct guards *g) {
    const struct dw_type *entity = expect(c, node->kids[0], g, DW_ENTITY).type;
    bool known = entity->kind == DW_ENTITY;
    return (struct typed){
        boolean(known ? certainly(slice_eq(entity->name, node->name)) : DW_EITHER), g
    };
}

static struct typed like(struct dw_checker *c, const struct dw_node *node, const struct guards *g) {
    expect(c, node->kids[0], g, DW_STRING);
    return (struct typed){ boolean(DW_EITHER), g };
}

static struct typed has(struct dw_checker *c, const struct dw_node *node, const struct guards *g) {
    const struct dw_type *owner = expect_owner(c, node->kids[0], g);
    const struct dw_attribute *found = dw_type_attribute(dw_attributes_of(c, owner), node->name);
    if (!found)
        return (struct typed){ boolean(owner->kind == DW_NULL ? DW_EITHER : DW_NEVER), g };
    /* An entity may be missing from the store, and then lacks even what it must have. */
    bool sure = (owner->kind == DW_RECORD && !found->optional) || is_guarded(c, g, node);
    return (struct typed){ boolean(sure ? DW_ALWAYS : DW_EITHER), guard(c, g, node) };
}

/* The owner of a field, as the author would write it in a guard. */
static struct slice owner_text(const struct dw_node *access) {
    return dw_span_text(access->kids[0]->span);
}

static struct typed attribute(struct dw_checker *c, const struct dw_node *node,
                              const struct guards *g) {
    const struct dw_type *owner = expect_owner(c, node->kids[0], g);
    const struct dw_attribute *found = dw_type_attribute(dw_attributes_of(c, owner), node->name);
    if (!found && owner->kind != DW_NULL)
        dw_report_no_attribute(c, node, owner);
    if (!found)
        return (struct typed){ unknown(), g };
    if (!found->optional || is_guarded(c, g, node))
        return (struct typed){ found->type, g };
    dw_report_add(&c->report, node->focus, NULL,
                  "`%.*s` is optional; guard it with `%.*s has %.*s`", SLICE_ARG(node->name),
                  SLICE_ARG(owner_text(node)), SLICE_ARG(dw_span_text(node->focus)));
    return (struct typed){ unknown(), g };
}

static struct typed tag(struct dw_checker *c, const struct dw_node *node, const struct guards *g) {
    const struct dw_type *owner = expect(c, node->kids[0], g, DW_ENTITY).type;
    expect(c, node->kids[1], g, DW_STRING);
    if (owner->kind == DW_NULL)
        return (struct typed){ unknown(), g };
    const struct dw_type *tags = dw_schema_entity(&c->policy->schema, owner->name)->tags;
    bool sure = tags && is_guarded(c, g, node);
    if (node->op == DW_OP_HAS_TAG)
        return (struct typed){ boolean(tags && !sure ? DW_EITHER : certainly(sure)),
                               guard(c, g, node) };
    if (sure)
        return (struct typed){ tags, g };
    if (tags)
        dw_report_add(&c->report, node->focus, NULL,
                      "this tag may be absent; guard it with `%.*s.hasTag(%.*s)`",
                      SLICE_ARG(owner_text(node)), SLICE_ARG(dw_span_text(node->kids[1]->span)));
    else
        dw_report_add(&c->report, node->focus, NULL, "`%.*s` has no tags", SLICE_ARG(owner->name));
    return (struct typed){ unknown(), g };
}

static struct typed set(struct dw_checker *c, const struct dw_node *node, const struct guards *g) {
    if (node->count == 0) {
        dw_report_add(&c->report, node->span, NULL,
                      "an empty set has no type; test for one with `.isEmpty()`");
        return (struct typed){ unknown(), g };
    }
    struct dw_type *element = dw_type_new(c, *infer(c, node->kids[0], g).type);
    for (size_t i = 1; i < node->count; i++) {
        const struct dw_type *next = infer(c, node->kids[i], g).type;
        element =
            join(c, element, require_agreement(c, node->kids[i], next, element) ? next : unknown());
    }
    return (struct typed){ dw_type_new(c, (struct dw_type){ .kind = DW_SET, .element = element }),
                           g };
}

static struct typed record(struct dw_checker *c, const struct dw_node *node,
                           const struct guards *g) {
    struct dw_type *type = dw_type_new(c, (struct dw_type){ .kind = DW_RECORD });
    for (size_t i = 0; i < node->count; i++)
        *ARENA_PUSH(&c->scratch, type->attributes, type->count) = (struct dw_attribute){
            .name = node->kids[i]->name,
            .type = dw_type_new(c, *infer(c, node->kids[i]->kids[0], g).type),
        };
    return (struct typed){ type, g };
}

static struct typed set_method(struct dw_checker *c, const struct dw_node *node,
                               const struct guards *g) {
    const struct dw_type *whole = infer(c, node->kids[0], g).type;
    if (whole->kind != DW_SET && whole->kind != DW_NULL)
        dw_report_add(&c->report, node->kids[0]->span, NULL, "expected a set, but this is `%s`%s",
                      dw_describe(c, whole),
                      whole->kind == DW_STRING ? "; search a string with `like \"*text*\"`" : "");
    if (node->op != DW_OP_IS_EMPTY) {
        bool one = node->op == DW_OP_CONTAINS;
        const struct dw_type *part = infer(c, node->kids[1], g).type;
        if (whole->kind == DW_SET)
            require_agreement(c, node->kids[1], part, one ? whole->element : whole);
    }
    return (struct typed){ boolean(DW_EITHER), g };
}

static struct typed extension(struct dw_checker *c, const struct dw_node *node,
                              const struct guards *g) {
    const struct dw_function *f = node->function;
    const struct dw_node *first = node->kids[0];
    struct dw_value made;
    if (!f->example)
        for (size_t i = 0; i < node->count; i++)
            expect(c, node->kids[i], g, f->takes[i]);
    else if (first->value.kind != DW_STRING || !f->apply(f, &first->value, &made))
        dw_report_add(&c->report, first->span, NULL,
                      "`%s` takes a well-formed string literal, such as \"%s\"", f->name,
                      f->example);
    return (struct typed){ dw_type_plain(f->gives), g };
}

static struct typed infer(struct dw_checker *c, const struct dw_node *node,
                          const struct guards *g) {
    static typing_rule *const rules[DW_OP_BLOCK + 1] = {
        [DW_OP_LITERAL] = literal,
        [DW_OP_PRINCIPAL] = request_part,
        [DW_OP_ACTION] = request_part,
        [DW_OP_RESOURCE] = request_part,
        [DW_OP_CONTEXT] = request_part,
        [DW_OP_ATTRIBUTE] = attribute,
        [DW_OP_SET] = set,
        [DW_OP_NOT] = negation,
        [DW_OP_AND] = conjunction,
        [DW_OP_OR] = disjunction,
        [DW_OP_EQ] = equality,
        [DW_OP_NE] = equality,
        [DW_OP_LT] = ordering,
        [DW_OP_LE] = ordering,
        [DW_OP_GT] = ordering,
        [DW_OP_GE] = ordering,
        [DW_OP_ADD] = arithmetic,
        [DW_OP_SUBTRACT] = arithmetic,
        [DW_OP_MULTIPLY] = arithmetic,
        [DW_OP_NEGATE] = arithmetic,
        [DW_OP_IF] = choice,
        [DW_OP_IN] = membership,
        [DW_OP_IS] = type_test,
        [DW_OP_HAS] = has,
        [DW_OP_LIKE] = like,
        [DW_OP_RECORD] = record,
        [DW_OP_CONTAINS] = set_method,
        [DW_OP_CONTAINS_ALL] = set_method,
        [DW_OP_CONTAINS_ANY] = set_method,
        [DW_OP_IS_EMPTY] = set_method,
        [DW_OP_HAS_TAG] = tag,
        [DW_OP_GET_TAG] = tag,
        [DW_OP_EXTENSION] = extension,
        [DW_OP_BLOCK] = block,
    };
    c->steps += dw_node_weight(node);
    if (c->steps > DW_MAX_CHECK_STEPS)
        return (struct typed){ unknown(), g };
    bool is_owner = node == c->owner;
    struct typed found = rules[node->op](c, node, g);
    if (!is_owner)
        dw_checker_note_read(c, node, node->op != DW_OP_HAS || found.type->truth != DW_NEVER);
    return found;
}

enum dw_truth dw_check_condition(struct dw_checker *c, const struct dw_node *condition) {
    return infer(c, condition, NULL).type->truth;
}
