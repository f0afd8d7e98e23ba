#include "policy/schema.h"

#include "base/text.h"

#define ACTION(id, context) \
    "    action \"" id "\" appliesTo {\n" \
    "        principal: [Agent],\n" \
    "        resource: [Resource],\n" \
    "        context: { " context " }\n" \
    "    };\n"

#define FS_ACTION(id, operation) \
    ACTION(id, "input: { path: String, operation: " operation " }, output?: FsOutput")

#define LAUNCH_FIELDS \
    "        command: String,\n" \
    "        program: String,\n" \
    "        cwd: String,\n" \
    "        arg1?: String,\n" \
    "        arg2?: String,\n" \
    "        arg_count: Long,\n" \
    "        args: Set<String>"

/* clang-format off */
static const char before_fields[] =
    "namespace Box {\n"
    "    entity Agent;\n"
    "    entity Resource;\n"
    "\n"
    "    entity FsReadOperation enum [\n"
    "        \"read_content\", \"read_metadata\", \"enumerate\", \"read_link\", \"change_dir\",\n"
    "        \"exec\"\n"
    "    ];\n"
    "    entity FsWriteOperation enum [\n"
    "        \"write_content\", \"create_dir\", \"set_permissions\", \"symlink\"\n"
    "    ];\n"
    "    entity FsDeleteOperation enum [\"remove_file\", \"remove_dir\"];\n"
    "    entity FsMoveOperation enum [\"rename\"];\n"
    "    entity FsOtherOperation enum [\"other\"];\n"
    "    entity FsResponseResult enum [\"completed\", \"descriptor_issued\", \"indeterminate\"];\n"
    "\n"
    "    type FsOutput = { result: FsResponseResult };\n"
    "    type StatusOutput = { status: Long };\n"
    "    type McpOutput = { is_error: Bool };\n"
    "    type ConnectInput = {\n"
    "        host: String,\n"
    "        port: Long,\n"
    "        ip?: String,\n"
    "        ip4?: String,\n"
    "        ip6?: String\n"
    "    };\n"
    "    type HttpInput = {\n"
    "        host: String,\n"
    "        port: Long,\n"
    "        method: String,\n"
    "        path: String,\n"
    "        body_bytes: Long,\n"
    "        intercepted: Bool";

static const char after_fields[] =
    "\n"
    "    };\n"
    "    type ExecInput = {\n"
    LAUNCH_FIELDS "\n"
    "    };\n"
    "    type SpawnInput = {\n"
    LAUNCH_FIELDS ",\n"
    "        program_path: String,\n"
    "        credential_reads?: Set<String>\n"
    "    };\n"
    "    type McpInput = {\n"
    "        server: String,\n"
    "        method: String,\n"
    "        tool?: String,\n"
    "        prompt?: String,\n"
    "        uri?: String\n"
    "    };\n"
    "\n"
    FS_ACTION("fs:read", "FsReadOperation")
    FS_ACTION("fs:write", "FsWriteOperation")
    FS_ACTION("fs:delete", "FsDeleteOperation")
    FS_ACTION("fs:move", "FsMoveOperation")
    FS_ACTION("fs:other", "FsOtherOperation")
    ACTION("net:connect", "input: ConnectInput")
    ACTION("http:request", "input: HttpInput, output?: StatusOutput")
    ACTION("shell:exec", "input: ExecInput, output?: StatusOutput")
    ACTION("shell:spawn", "input: SpawnInput, output?: StatusOutput")
    ACTION("mcp:call", "input: McpInput, output?: McpOutput")
    ACTION("obligation:missed", "input: { id: String }")
    "}\n";

/* A box has one principal, so nothing is pinned. */
#define EVENT_FIELDS \
    "    ...inputs(A),\n" \
    "    callerPrincipal: principalType(A),\n" \
    "    callerResource: resourceType(A),\n" \
    "    requestId: String"

static const char events[] =
    "max_window = 24h\n"
    "\n"
    "decision event <A>::request {\n" EVENT_FIELDS "\n}\n"
    "event <A>::response {\n" EVENT_FIELDS ",\n    ...outputs(A)\n}\n"
    "event <A>::error {\n" EVENT_FIELDS "\n}\n";
/* clang-format on */

const struct source box_event_schema = { "events.dwschema", { events, sizeof events - 1 } };

/* The record itself is always there, so that one `has` is guard enough. */
static void add_fields(struct buf *text, const struct gateway_config *gateway) {
    static const char *const types[FIELD_TYPES] = {
        [FIELD_LONG] = "Long",
        [FIELD_STRING] = "String",
        [FIELD_BOOL] = "Bool",
    };
    buf_add_str(text, ",\n        fields: {");
    for (size_t i = 0; i < gateway->field_count; i++)
        buf_printf(text, "%s \"%s\"?: %s", i ? "," : "", gateway->fields[i].name,
                   types[gateway->fields[i].type]);
    buf_add_str(text, " }");
}

void schema_add_box(struct buf *text, const struct gateway_config *gateway) {
    buf_add_str(text, before_fields);
    if (gateway && gateway->field_count)
        add_fields(text, gateway);
    buf_add_str(text, after_fields);
}

static void add_quoted(struct buf *text, struct slice name) {
    buf_add_char(text, '"');
    for (uint32_t c; utf8_next(&name, &c);) {
        if (c == '"' || c == '\\')
            buf_add_char(text, '\\');
        if (text_steers_display(c))
            buf_printf(text, "\\u{%x}", c);
        else
            utf8_add(text, c);
    }
    buf_add_char(text, '"');
}

static void add_type(struct buf *text, const struct shape *shape, int indent) {
    static const char *const openings[SHAPE_KINDS] = {
        [SHAPE_OPAQUE] = "Opaque", [SHAPE_STRING] = "String", [SHAPE_BOOL] = "Bool",
        [SHAPE_LONG] = "Long",     [SHAPE_SET] = "Set<",      [SHAPE_RECORD] = "{",
    };
    buf_add_str(text, openings[shape->kind]);
    if (shape->kind == SHAPE_SET) {
        add_type(text, shape->members, indent);
        buf_add_char(text, '>');
    } else if (shape->kind == SHAPE_RECORD) {
        for (size_t i = 0; i < shape->member_count; i++) {
            buf_printf(text, "%s\n%*s", i ? "," : "", indent + 4, "");
            add_quoted(text, slice_of(shape->members[i].name));
            buf_add_str(text, shape->members[i].optional ? "?: " : ": ");
            add_type(text, &shape->members[i], indent + 4);
        }
        if (shape->member_count)
            buf_printf(text, "\n%*s", indent, "");
        buf_add_char(text, '}');
    }
}

void schema_begin_server(struct buf *text, const struct mcp_config *server) {
    buf_printf(text, "\nnamespace %s {\n    entity Opaque;\n", server->space);
}

void schema_add_tool(struct buf *text, struct slice name, const struct shape *input) {
    buf_add_str(text, "    action ");
    add_quoted(text, name);
    buf_add_str(text, " appliesTo {\n"
                      "        principal: [Box::Agent],\n"
                      "        resource: [Box::Resource],\n"
                      "        context: { input: ");
    if (input)
        add_type(text, input, 8);
    else
        buf_add_str(text, "__unknown");
    buf_add_str(text, ", output?: Box::McpOutput }\n    };\n");
}

void schema_end_server(struct buf *text) {
    buf_add_str(text, "}\n");
}

const struct source *schema_source(struct arena *a, const struct buf *text) {
    struct source *schema = arena_alloc(a, 1, sizeof *schema);
    *schema = (struct source){ "actions.cedarschema", arena_copy(a, buf_slice(text)) };
    return schema;
}

bool schema_is_of_server(struct dw_uid action, const struct mcp_config *server) {
    return slice_skip(&action.type, slice_of(server->space)) && slice_is(action.type, "::Action");
}

const struct field_config *schema_find_field(const struct gateway_config *gateway,
                                             struct slice name) {
    for (size_t i = 0; gateway && i < gateway->field_count; i++)
        if (slice_is(name, gateway->fields[i].name))
            return &gateway->fields[i];
    return NULL;
}
