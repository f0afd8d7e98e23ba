#include "policy/channel_mcp.h"

#include "base/text.h"
#include "config/mcp.h"
#include "policy/fields.h"

_Static_assert(CATALOGUE_TOOLS_MAX *(CATALOGUE_NAME_MAX + 2 * CATALOGUE_DIGEST_SIZE + 16) +
                       CATALOGUE_SHAPES_MAX * (CATALOGUE_NAME_MAX + 8) + 1024 <=
                   CHANNEL_CALL_MAX,
               "a catalogue must fit in a call");

static void put_value(struct buf *out, const struct dw_value *v) {
    wire_put_u64(out, v->kind);
    if (v->kind == DW_BOOL) {
        wire_put_u64(out, v->truth);
    } else if (v->kind == DW_LONG) {
        wire_put_i64(out, v->number);
    } else if (v->kind == DW_STRING) {
        wire_put_slice(out, v->string);
    } else if (v->kind == DW_SET) {
        wire_put_u64(out, v->set.count);
        for (size_t i = 0; i < v->set.count; i++)
            put_value(out, &v->set.items[i]);
    } else if (v->kind == DW_RECORD) {
        wire_put_u64(out, v->record.count);
        for (size_t i = 0; i < v->record.count; i++) {
            wire_put_slice(out, v->record.fields[i].name);
            put_value(out, &v->record.fields[i].value);
        }
    }
}

void channel_put_mcp(struct buf *out, const struct request *r) {
    wire_put_str(out, r->mcp.server);
    wire_put_str(out, r->mcp.method);
    if (mcp_method_has_item(r->mcp.method))
        wire_put_str(out, r->mcp.item);
    wire_put_u64(out, r->mcp.arguments != NULL);
    if (r->mcp.arguments)
        put_value(out, r->mcp.arguments);
}

static void put_shape(struct buf *out, const struct shape *shape) {
    wire_put_u64(out, shape->kind);
    wire_put_str(out, shape->name);
    wire_put_u64(out, shape->optional);
    wire_put_u64(out, shape->member_count);
    for (size_t i = 0; i < shape->member_count; i++)
        put_shape(out, &shape->members[i]);
}

void channel_put_catalogue(struct buf *out, const struct catalogue *c) {
    wire_put_str(out, c->server);
    wire_put_u64(out, c->complete);
    wire_put_u64(out, c->tool_count);
    for (size_t i = 0; i < c->tool_count; i++) {
        const struct tool *t = &c->tools[i];
        wire_put_str(out, t->name);
        buf_add(out, (struct slice){ (const char *)t->description, sizeof t->description });
        buf_add(out, (struct slice){ (const char *)t->schema, sizeof t->schema });
        put_shape(out, &t->input);
    }
}

struct reading {
    struct wire *in;
    struct arena *arena;
    size_t left; /* Of weight, or of shapes. It is spent before anything is allocated. */
};

static const char *get_text(struct wire *in, size_t max_len) {
    const char *text = wire_str(in, max_len);
    in->bad |= utf8_valid_prefix(slice_of(text)) != strlen(text);
    return text;
}

static size_t get_count(struct reading *r, size_t cost) {
    size_t count = wire_u64(r->in, r->left / cost);
    r->left -= count * cost;
    return count;
}

static struct slice get_bytes(struct reading *r) {
    struct slice bytes = wire_slice(r->in, r->left);
    r->left -= bytes.len;
    return bytes;
}

static int by_text(const void *left, const void *right) {
    return slice_cmp(*(const struct slice *)left, *(const struct slice *)right);
}

static bool are_distinct(struct slice *names, size_t count) {
    if (count > 1)
        qsort(names, count, sizeof *names, by_text);
    for (size_t i = 1; i < count; i++)
        if (slice_eq(names[i - 1], names[i]))
            return false;
    return true;
}

static bool get_value(struct reading *r, size_t depth, struct dw_value *out);

static bool get_set(struct reading *r, size_t depth, struct dw_value *out) {
    size_t count = get_count(r, ARGUMENT_WEIGHT);
    struct dw_value *items = arena_alloc(r->arena, count, sizeof *items);
    for (size_t i = 0; i < count; i++)
        if (!get_value(r, depth + 1, &items[i]))
            return false;
    *out = value_set(items, count);
    return true;
}

static bool get_record(struct reading *r, size_t depth, struct dw_value *out) {
    size_t count = get_count(r, ARGUMENT_WEIGHT);
    struct dw_field *fields = arena_alloc(r->arena, count, sizeof *fields);
    struct slice *names = arena_alloc(r->arena, count, sizeof *names);
    for (size_t i = 0; i < count; i++) {
        names[i] = fields[i].name = get_bytes(r);
        if (!get_value(r, depth + 1, &fields[i].value))
            return false;
    }
    *out = value_record(fields, count);
    return are_distinct(names, count);
}

static bool get_value(struct reading *r, size_t depth, struct dw_value *out) {
    *out = (struct dw_value){ .kind = (enum dw_kind)wire_u64(r->in, ARGUMENT_OPAQUE) };
    switch (out->kind) {
    case DW_BOOL:
        out->truth = wire_u64(r->in, 1);
        return true;
    case DW_LONG:
        out->number = wire_i64(r->in);
        return true;
    case DW_STRING:
        out->string = get_bytes(r);
        return true;
    case DW_SET:
        return depth < CATALOGUE_DEPTH_MAX && get_set(r, depth, out);
    case DW_RECORD:
        return depth < CATALOGUE_DEPTH_MAX && get_record(r, depth, out);
    default:
        return !r->in->bad && (out->kind == DW_NULL || out->kind == ARGUMENT_OPAQUE);
    }
}

bool channel_get_mcp(struct wire *in, struct arena *a, struct request *r) {
    r->action = ACTION_MCP_CALL;
    r->mcp.server = wire_str(in, MCP_NAME_MAX);
    r->mcp.method = get_text(in, MCP_METHOD_MAX);
    r->mcp.item = mcp_method_has_item(r->mcp.method) ? get_text(in, MCP_ITEM_MAX) : NULL;
    r->mcp.arguments = NULL;
    bool calls_tool = strcmp(r->mcp.method, "tools/call") == 0;
    if (wire_u64(in, 1) != calls_tool)
        return false;
    if (!calls_tool)
        return true;
    struct dw_value *arguments = arena_alloc(a, 1, sizeof *arguments);
    r->mcp.arguments = arguments;
    return get_value(&(struct reading){ in, a, ARGUMENTS_MAX - ARGUMENT_WEIGHT }, 0, arguments) &&
           (arguments->kind == DW_RECORD || arguments->kind == ARGUMENT_OPAQUE);
}

static bool get_shape(struct reading *r, size_t depth, struct shape *out) {
    out->kind = (enum shape_kind)wire_u64(r->in, SHAPE_KINDS - 1);
    out->name = get_text(r->in, CATALOGUE_NAME_MAX);
    out->optional = wire_u64(r->in, 1);
    size_t count = out->member_count = get_count(r, 1);
    if (r->in->bad || depth > CATALOGUE_DEPTH_MAX ||
        (out->kind != SHAPE_RECORD && count != (out->kind == SHAPE_SET)))
        return false;
    struct shape *members = arena_alloc(r->arena, count, sizeof *members);
    struct slice *names = arena_alloc(r->arena, count, sizeof *names);
    for (size_t i = 0; i < count; i++) {
        if (!get_shape(r, depth + 1, &members[i]))
            return false;
        names[i] = slice_of(members[i].name);
    }
    out->members = members;
    return are_distinct(names, count);
}

static bool get_digest(struct wire *in, unsigned char out[static CATALOGUE_DIGEST_SIZE]) {
    struct slice bytes;
    if (!slice_take(&in->rest, CATALOGUE_DIGEST_SIZE, &bytes))
        return false;
    memcpy(out, bytes.ptr, bytes.len);
    return true;
}

bool channel_get_catalogue(struct wire *in, struct arena *a, struct catalogue *c) {
    c->server = wire_str(in, MCP_NAME_MAX);
    c->complete = wire_u64(in, 1);
    c->tool_count = wire_u64(in, CATALOGUE_TOOLS_MAX);
    struct reading r = { in, a, CATALOGUE_SHAPES_MAX - c->tool_count };
    struct tool *tools = arena_alloc(a, c->tool_count, sizeof *tools);
    for (struct tool *t = tools; t < tools + c->tool_count; t++) {
        t->name = get_text(in, CATALOGUE_NAME_MAX);
        if (!*t->name || !get_digest(in, t->description) || !get_digest(in, t->schema) ||
            !get_shape(&r, 0, &t->input) || t->input.kind != SHAPE_RECORD)
            return false;
    }
    c->tools = tools;
    return true;
}
