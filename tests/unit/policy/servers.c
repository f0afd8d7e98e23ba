#include "servers.h"

#include "journal/digest.h"
#include "policy/fields.h"

static const struct process_config contained, uncontained = { .direct_network = true };

static struct mcp_config servers[] = {
    [FILES] = { "files", "files", &contained },
    [PAY] = { "pay-desk", "pay_desk", &contained },
    [DIRECT] = { "direct", "direct", &uncontained },
    [REMOTE] = { "remote", "remote", NULL },
};

int servers_set_up(void **state) {
    fixture_set_up(state);
    box.config.gateway.servers = servers;
    box.config.gateway.server_count = COUNT(servers);
    return 0;
}

struct link *broker(int server) {
    return link_open(&servers[server]);
}

static json_t *parse(const char *quoted) {
    char *text = arena_str(&peer.arena, slice_of(quoted));
    for (char *c = text; (c = strchr(c, '\''));)
        *c = '"';
    json_t *value = json_loads(text, 0, NULL);
    assert_non_null(value);
    return value;
}

static struct shape shape_of(json_t *type) {
    static const char letters[] = "OSBL";
    struct shape shape = { .name = "" }, *members = NULL;
    const char *key;
    json_t *member;
    if (json_is_string(type))
        shape.kind = (enum shape_kind)(strchr(letters, *json_string_value(type)) - letters);
    else
        shape.kind = json_is_array(type) ? SHAPE_SET : SHAPE_RECORD;
    if (shape.kind == SHAPE_SET)
        *ARENA_PUSH(&peer.arena, members, shape.member_count) = shape_of(json_array_get(type, 0));
    json_object_foreach(type, key, member) {
        struct shape inner = shape_of(member);
        inner.optional = slice_ends(slice_of(key), SLICE("?"));
        inner.name = arena_str(&peer.arena, (struct slice){ key, strlen(key) - inner.optional });
        *ARENA_PUSH(&peer.arena, members, shape.member_count) = inner;
    }
    shape.members = members;
    return shape;
}

struct channel_call list_call(int server, const char *tools) {
    json_auto_t *all = parse(tools);
    struct tool *items = NULL;
    size_t count = 0;
    const char *name;
    json_t *input;
    json_object_foreach(all, name, input) {
        struct tool *t = ARENA_PUSH(&peer.arena, items, count);
        digest_extend(t->description,
                      slice_of(json_string_value(json_object_get(input, "#")) ?: ""));
        json_object_del(input, "#");
        SCOPED(drop_str) char *text = json_dumps(input, 0);
        digest_extend(t->schema, slice_of(text));
        t->name = arena_str(&peer.arena, slice_of(name));
        t->input = shape_of(input);
    }
    return (struct channel_call){ CALL_CATALOGUE,
                                  .catalogue = { servers[server].name, items, count, true } };
}

struct heard *list(struct link *l, int server, const char *tools) {
    return link_call(l, list_call(server, tools));
}

static struct dw_value value_of(json_t *json) {
    struct fields members = { .arena = &peer.arena };
    struct dw_value *items = arena_alloc(&peer.arena, json_array_size(json), sizeof *items);
    const char *key;
    json_t *member;
    switch (json_typeof(json)) {
    case JSON_OBJECT:
        json_object_foreach(json, key, member) {
            fields_add(&members, arena_str(&peer.arena, slice_of(key)), value_of(member));
        }
        return fields_record(&members);
    case JSON_ARRAY:
        for (size_t i = 0; i < json_array_size(json); i++)
            items[i] = value_of(json_array_get(json, i));
        return value_set(items, json_array_size(json));
    case JSON_STRING:
        return value_string(arena_copy(&peer.arena, slice_of(json_string_value(json))));
    case JSON_INTEGER:
        return value_long(json_integer_value(json));
    case JSON_REAL:
        return (struct dw_value){ .kind = ARGUMENT_OPAQUE };
    case JSON_NULL:
        return (struct dw_value){ .kind = DW_NULL };
    default:
        return value_bool(json_is_true(json));
    }
}

struct channel_call tool_call(int server, const char *tool, const char *arguments) {
    json_auto_t *json = parse(arguments);
    struct dw_value *value = arena_alloc(&peer.arena, 1, sizeof *value);
    *value = value_of(json);
    return ask_call((struct request){ ACTION_MCP_CALL,
                                      .mcp = { servers[server].name, "tools/call", tool, value } });
}

struct heard *call(struct link *l, int server, const char *tool, const char *arguments) {
    return link_call(l, tool_call(server, tool, arguments));
}

void reply(struct link *l, const struct heard *permitted, bool is_error) {
    struct channel_call report = report_call(permitted, is_error);
    report.keep = false;
    assert_permitted(link_call(l, report));
}

struct heard *run(struct link *l, int server, const char *tool, const char *arguments) {
    struct heard *heard = call(l, server, tool, arguments);
    assert_true(heard->answered);
    if (heard->answer.yes)
        reply(l, heard, false);
    return heard;
}
