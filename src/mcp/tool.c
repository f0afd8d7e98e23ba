#include "mcp/tool.h"

#include "base/mem.h"
#include "mcp/frame.h"

#include <openssl/sha.h>
#include <search.h>

enum { SHAPES_PER_TOOL = 1024, REFERENCES_MAX = 8 };

/* What one schema says. A thousand references may lead to it, and its lists are walked once. */
struct node {
    json_t *schema;
    bool nullable;
    bool defers; /* To `next`, and then has no kind of its own. */
    json_t *next;
    enum shape_kind kind;
    json_t *required; /* Of a record: a set of names. */
};

struct reading {
    struct arena *arena;
    json_t *root;
    size_t left;
    void *nodes; /* A tree of tsearch's. */
};

static const struct {
    const char *name;
    json_type literal;
    enum shape_kind kind;
} types[] = {
    { "string", JSON_STRING, SHAPE_STRING }, { "boolean", JSON_TRUE, SHAPE_BOOL },
    { "boolean", JSON_FALSE, SHAPE_BOOL },   { "integer", JSON_INTEGER, SHAPE_LONG },
    { "number", JSON_REAL, SHAPE_LONG },     { "array", JSON_ARRAY, SHAPE_SET },
    { "object", JSON_OBJECT, SHAPE_RECORD },
};

static bool is_word(const json_t *value, const char *word) {
    return json_is_string(value) && strcmp(json_string_value(value), word) == 0;
}

static bool means_null(const json_t *choice) {
    return json_is_null(choice) || is_word(choice, "null") ||
           is_word(json_object_get(choice, "type"), "null");
}

/* The one choice of a list that is not null, or null. */
static json_t *sole_choice(const json_t *choices, bool *nullable) {
    json_t *found = NULL, *choice;
    size_t index, count = 0;
    json_array_foreach(choices, index, choice) {
        *nullable |= means_null(choice);
        if (!means_null(choice) && count++ == 0)
            found = choice;
    }
    return count == 1 ? found : NULL;
}

static json_t *referent(const struct reading *r, const json_t *reference) {
    struct slice name = { json_string_value(reference), json_string_length(reference) };
    const char *place = slice_skip(&name, SLICE("#/$defs/"))         ? "$defs"
                        : slice_skip(&name, SLICE("#/definitions/")) ? "definitions"
                                                                     : NULL;
    return place ? json_object_get(json_object_get(r->root, place), name.ptr) : NULL;
}

static enum shape_kind kind_of_literal(const json_t *literal) {
    for (size_t i = 0; literal && i < COUNT(types); i++)
        if (json_typeof(literal) == types[i].literal && types[i].kind < SHAPE_SET)
            return types[i].kind;
    return SHAPE_OPAQUE;
}

static enum shape_kind kind_of(const json_t *schema, bool *nullable) {
    const json_t *type = json_object_get(schema, "type"), *listed = json_object_get(schema, "enum");
    const json_t *name = json_is_array(type) ? sole_choice(type, nullable) : type;
    for (size_t i = 0; i < COUNT(types); i++)
        if (is_word(name, types[i].name))
            return types[i].kind;
    if (type)
        return SHAPE_OPAQUE;
    if (json_object_get(schema, "properties"))
        return SHAPE_RECORD;
    enum shape_kind kind =
        kind_of_literal(listed ? json_array_get(listed, 0) : json_object_get(schema, "const"));
    for (size_t i = 1; i < json_array_size(listed); i++)
        if (kind_of_literal(json_array_get(listed, i)) != kind)
            return SHAPE_OPAQUE;
    return kind;
}

static json_t *required_set(const json_t *schema) {
    json_t *set = json_object(), *name;
    size_t index;
    json_array_foreach(json_object_get(schema, "required"), index, name) {
        json_object_set_new(set, json_string_value(name), json_true());
    }
    return set;
}

static void study(const struct reading *r, struct node *n) {
    static const char *const combiners[] = { "anyOf", "oneOf", "allOf" };
    const json_t *reference = json_object_get(n->schema, "$ref"), *choices = NULL;
    for (size_t i = 0; i < COUNT(combiners) && !choices; i++)
        choices = json_object_get(n->schema, combiners[i]);
    n->defers = (reference || choices) && !json_object_get(n->schema, "type");
    if (n->defers)
        n->next = reference ? referent(r, reference) : sole_choice(choices, &n->nullable);
    else if ((n->kind = kind_of(n->schema, &n->nullable)) == SHAPE_RECORD)
        n->required = required_set(n->schema);
}

static int by_schema(const void *left, const void *right) {
    uintptr_t a = (uintptr_t)((const struct node *)left)->schema;
    uintptr_t b = (uintptr_t)((const struct node *)right)->schema;
    return (a > b) - (a < b);
}

static const struct node *node_of(struct reading *r, json_t *schema) {
    struct node **known = tfind(&(struct node){ .schema = schema }, &r->nodes, by_schema);
    if (known)
        return *known;
    struct node *n = xcalloc(1, sizeof *n);
    n->schema = schema;
    study(r, n);
    if (!tsearch(n, &r->nodes, by_schema))
        die("out of memory");
    return n;
}

static void node_free(void *node) {
    json_decref(((struct node *)node)->required);
    free(node);
}

/* Follows references, and choices between one type and null. */
static const struct node *resolve(struct reading *r, json_t *schema, bool *nullable) {
    for (size_t step = 0; step < REFERENCES_MAX; step++) {
        const struct node *n = node_of(r, schema);
        *nullable |= n->nullable;
        if (!n->defers)
            return n;
        schema = n->next;
    }
    return node_of(r, NULL);
}

static struct shape shape_of(struct reading *r, json_t *schema, size_t depth);

/* A record's own members come before any of theirs, so that depth cannot use up all there is. */
static void read_members(struct reading *r, const struct node *n, size_t depth,
                         struct shape *record) {
    json_t *properties = json_object_get(n->schema, "properties"), *property;
    size_t room = json_object_size(properties) < r->left ? json_object_size(properties) : r->left;
    struct shape *members = arena_alloc(r->arena, room, sizeof *members);
    const char *key;
    r->left -= room;
    json_object_foreach(properties, key, property) {
        if (record->member_count == room ||
            strnlen(key, CATALOGUE_NAME_MAX + 1) > CATALOGUE_NAME_MAX)
            continue;
        struct shape *member = &members[record->member_count++];
        *member = shape_of(r, property, depth + 1);
        member->name = arena_str(r->arena, slice_of(key));
        member->optional |= !json_object_get(n->required, key);
    }
    record->members = members;
}

static struct shape shape_of(struct reading *r, json_t *schema, size_t depth) {
    struct shape shape = { .name = "" };
    const struct node *n = resolve(r, schema, &shape.optional);
    shape.kind = n->kind;
    if (shape.kind >= SHAPE_SET && (depth + 1 >= CATALOGUE_DEPTH_MAX || r->left == 0))
        shape.kind = SHAPE_OPAQUE;
    if (shape.kind == SHAPE_RECORD)
        read_members(r, n, depth, &shape);
    if (shape.kind == SHAPE_SET) {
        struct shape *element = arena_alloc(r->arena, 1, sizeof *element);
        r->left--;
        *element = shape_of(r, json_object_get(n->schema, "items"), depth + 1);
        shape.members = element;
        shape.member_count = 1;
    }
    return shape;
}

static void digest(const json_t *object, unsigned char out[static CATALOGUE_DIGEST_SIZE]) {
    SCOPED(buf_free) struct buf text = { 0 };
    frame_add_json(&text, object, JSON_SORT_KEYS);
    SHA256((const unsigned char *)text.ptr, text.len, out);
}

static void digest_parts(json_t *entry, struct tool *out) {
    json_auto_t *schemas = json_object();
    json_auto_t *rest = json_object();
    const char *key;
    json_t *value;
    json_object_foreach(entry, key, value) {
        bool is_schema = strcmp(key, "inputSchema") == 0 || strcmp(key, "outputSchema") == 0;
        if (json_object_set(is_schema ? schemas : rest, key, value) < 0)
            die("out of memory");
    }
    digest(schemas, out->schema);
    digest(rest, out->description);
}

bool tool_describe(struct arena *a, json_t *entry, size_t *shapes_left, struct tool *out) {
    const char *name = frame_text_of(json_object_get(entry, "name"), CATALOGUE_NAME_MAX);
    if (!name || !*name)
        return false;
    size_t share = *shapes_left < SHAPES_PER_TOOL ? *shapes_left : SHAPES_PER_TOOL;
    struct reading r = { a, json_object_get(entry, "inputSchema"), .left = share };
    out->name = arena_str(a, slice_of(name));
    out->input = shape_of(&r, r.root, 0);
    tdestroy(r.nodes, node_free);
    if (out->input.kind != SHAPE_RECORD)
        out->input = (struct shape){ .kind = SHAPE_RECORD, .name = "" };
    out->input.optional = false;
    *shapes_left -= share - r.left;
    digest_parts(entry, out);
    return true;
}
