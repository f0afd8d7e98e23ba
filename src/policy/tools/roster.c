#include "policy/tools/roster.h"

#include "policy/schema.h"

struct roster *rosters_new(const struct gateway_config *gateway) {
    struct roster *all = xcalloc(gateway->server_count + 1, sizeof *all);
    for (size_t i = 0; i < gateway->server_count; i++)
        all[i].server = &gateway->servers[i];
    return all;
}

struct roster *rosters_copy(const struct roster *all, const struct gateway_config *gateway) {
    struct roster *copies = rosters_new(gateway);
    for (size_t i = 0; i < gateway->server_count; i++) {
        SCOPED(arena_free) struct arena a = { 0 };
        struct tool *tools = arena_alloc(&a, all[i].count, sizeof *tools);
        for (size_t k = 0; k < all[i].count; k++)
            tools[k] = all[i].tools[k].tool;
        copies[i].replacements = all[i].replacements;
        copies[i].ever_accepted = all[i].ever_accepted;
        if (all[i].accepted)
            roster_fill(&copies[i],
                        &(struct catalogue){ .tools = tools, .tool_count = all[i].count });
    }
    return copies;
}

void rosters_free(struct roster *all, const struct gateway_config *gateway) {
    for (size_t i = 0; all && i < gateway->server_count; i++)
        roster_clear(&all[i]);
    free(all);
}

struct roster *roster_find(struct roster *all, const struct gateway_config *gateway,
                           const char *server) {
    for (size_t i = 0; i < gateway->server_count; i++)
        if (strcmp(all[i].server->name, server) == 0)
            return &all[i];
    return NULL;
}

static int name_against_tool(const void *name, const void *tool) {
    return slice_cmp(*(const struct slice *)name,
                     slice_of(((const struct listed *)tool)->tool.name));
}

static int by_name(const void *left, const void *right) {
    struct slice name = slice_of(((const struct listed *)left)->tool.name);
    return name_against_tool(&name, right);
}

struct listed *roster_tool(const struct roster *r, struct slice name) {
    return r->count ? bsearch(&name, r->tools, r->count, sizeof *r->tools, name_against_tool)
                    : NULL;
}

const struct shape *shape_member(const struct shape *record, struct slice name) {
    for (size_t i = 0; record->kind == SHAPE_RECORD && i < record->member_count; i++)
        if (slice_is(name, record->members[i].name))
            return &record->members[i];
    return NULL;
}

bool roster_matches(const struct roster *r, const struct catalogue *c) {
    for (size_t i = 0; i < c->tool_count; i++) {
        const struct listed *old = roster_tool(r, slice_of(c->tools[i].name));
        if (!old || memcmp(old->tool.schema, c->tools[i].schema, CATALOGUE_DIGEST_SIZE) != 0)
            return false;
    }
    return r->accepted && r->count == c->tool_count;
}

static struct shape copy_shape(struct arena *a, struct shape shape) {
    struct shape *members = arena_alloc(a, shape.member_count, sizeof *members);
    for (size_t i = 0; i < shape.member_count; i++)
        members[i] = copy_shape(a, shape.members[i]);
    shape.members = members;
    shape.name = arena_str(a, slice_of(shape.name));
    return shape;
}

void roster_fill(struct roster *r, const struct catalogue *c) {
    roster_clear(r);
    r->accepted = r->ever_accepted = true;
    r->type = slice_of(arena_format(&r->arena, "%s::Action", r->server->space));
    r->tools = arena_alloc(&r->arena, c->tool_count, sizeof *r->tools);
    r->count = c->tool_count;
    for (size_t i = 0; i < r->count; i++) {
        struct tool *copy = &r->tools[i].tool;
        *copy = c->tools[i];
        copy->name = arena_str(&r->arena, slice_of(copy->name));
        copy->input = copy_shape(&r->arena, copy->input);
    }
    qsort(r->tools, r->count, sizeof *r->tools, by_name);
    for (size_t i = 0; i < r->count; i++)
        r->tools[i].input.shape = &r->tools[i].tool.input;
}

void roster_clear(struct roster *r) {
    arena_free(&r->arena);
    *r = (struct roster){ r->server, r->replacements, .ever_accepted = r->ever_accepted };
}

void roster_add_schema(const struct roster *r, struct buf *text) {
    if (!r->count)
        return;
    schema_begin_server(text, r->server);
    for (size_t i = 0; i < r->count; i++)
        schema_add_tool(text, slice_of(r->tools[i].tool.name), &r->tools[i].tool.input);
    schema_end_server(text);
}
