#include "policy/event.h"

#include "base/path.h"
#include "policy/fields.h"
#include "policy/schema.h"

#include <inttypes.h>

static const char *const fs_operations[] = {
    [FS_READ_CONTENT] = "read_content",
    [FS_ENUMERATE] = "enumerate",
    [FS_WRITE_CONTENT] = "write_content",
    [FS_CREATE_DIR] = "create_dir",
    [FS_SET_PERMISSIONS] = "set_permissions",
    [FS_SYMLINK] = "symlink",
    [FS_REMOVE_FILE] = "remove_file",
    [FS_REMOVE_DIR] = "remove_dir",
    [FS_RENAME] = "rename",
};

static const char *const fs_operation_types[] = {
    [ACTION_FS_READ] = "Box::FsReadOperation",
    [ACTION_FS_WRITE] = "Box::FsWriteOperation",
    [ACTION_FS_DELETE] = "Box::FsDeleteOperation",
    [ACTION_FS_MOVE] = "Box::FsMoveOperation",
};

static struct dw_value copied(struct arena *a, const char *text) {
    return value_string(arena_copy(a, slice_of(text)));
}

static struct dw_value spelt(struct arena *a, const char *path, const char *home) {
    SCOPED(buf_free) struct buf text = { 0 };
    path_add_spelt(&text, path, home);
    return value_string(arena_copy(a, buf_slice(&text)));
}

static struct dw_value enumerated(const char *type, const char *id) {
    return value_entity((struct dw_uid){ slice_of(type), slice_of(id) });
}

static void fs_input(struct fields *in, const struct request *r, const struct config *c) {
    const char *type = fs_operation_types[fs_operation_action(r->fs.operation)];
    fields_add(in, "path", spelt(in->arena, r->fs.path, c->operator_home));
    fields_add(in, "operation", enumerated(type, fs_operations[r->fs.operation]));
}

static void connect_input(struct fields *in, const struct request *r, const struct config *c) {
    (void)c;
    fields_add(in, "host", copied(in->arena, r->net.host));
    fields_add(in, "port", value_long(r->net.port));
    if (r->net.ip) {
        struct dw_value ip = copied(in->arena, r->net.ip);
        fields_add(in, "ip", ip);
        fields_add(in, slice_has(ip.string, ':') ? "ip6" : "ip4", ip);
    }
}

static struct dw_value field_values(struct arena *a, const struct request *r) {
    struct fields values = { .arena = a };
    for (size_t i = 0; i < r->http.field_count; i++) {
        const struct request_field *f = &r->http.fields[i];
        fields_add(&values, arena_str(a, slice_of(f->name)),
                   f->type == FIELD_STRING ? copied(a, f->text)
                   : f->type == FIELD_BOOL ? value_bool(f->number != 0)
                                           : value_long(f->number));
    }
    return fields_record(&values);
}

static void http_input(struct fields *in, const struct request *r, const struct config *c) {
    fields_add(in, "host", copied(in->arena, r->http.host));
    fields_add(in, "port", value_long(r->http.port));
    fields_add(in, "method", copied(in->arena, r->http.method));
    fields_add(in, "path", copied(in->arena, r->http.path));
    fields_add(in, "body_bytes", value_long(r->http.body_bytes < 0 ? 0 : r->http.body_bytes));
    fields_add(in, "intercepted", value_bool(r->http.intercepted));
    if (c->gateway.field_count)
        fields_add(in, "fields", field_values(in->arena, r));
}

static bool needs_quotes(struct slice word) {
    if (word.len == 0 || word.ptr[0] == '~' || word.ptr[0] == '#')
        return true;
    for (size_t i = 0; i < word.len; i++) {
        unsigned char c = (unsigned char)word.ptr[i];
        if (c <= ' ' || c == 0x7f || strchr("!\"$&'()*;<>?[\\]`{|}", c))
            return true;
    }
    return false;
}

static void add_shell_word(struct buf *line, struct slice word) {
    if (!needs_quotes(word)) {
        buf_add(line, word);
        return;
    }
    buf_add_char(line, '\'');
    for (struct slice part; slice_cut(&word, '\'', &part);) {
        buf_add(line, part);
        buf_add_str(line, "'\\''");
    }
    buf_add(line, word);
    buf_add_char(line, '\'');
}

static struct dw_value command_line(struct arena *a, struct slice program, struct dw_value args) {
    SCOPED(buf_free) struct buf line = { 0 };
    if (slice_skip(&program, SLICE("~/"))) /* Here, unlike in an argument, it means the home. */
        buf_add_str(&line, "~/");
    add_shell_word(&line, program);
    for (size_t i = 0; i < args.set.count; i++) {
        buf_add_char(&line, ' ');
        add_shell_word(&line, args.set.items[i].string);
    }
    return value_string(arena_copy(a, buf_slice(&line)));
}

static void launch_input(struct fields *in, const struct request *r, const struct config *c) {
    struct arena *a = in->arena;
    size_t count = r->launch.arg_count;
    struct dw_value *args = arena_alloc(a, count, sizeof *args);
    for (size_t i = 0; i < count; i++)
        args[i] = copied(a, r->launch.args[i]);
    struct dw_value path = spelt(a, r->launch.path, c->operator_home);
    struct dw_value program = r->launch.name ? copied(a, r->launch.name) : path;

    fields_add(in, "command", command_line(a, program.string, value_set(args, count)));
    fields_add(in, "program", program);
    if (r->action == ACTION_SHELL_SPAWN)
        fields_add(in, "program_path", path);
    fields_add(in, "cwd", spelt(a, r->launch.cwd, c->operator_home));
    if (r->launch.store_count) {
        struct dw_value *stores = arena_alloc(a, r->launch.store_count, sizeof *stores);
        for (size_t i = 0; i < r->launch.store_count; i++)
            stores[i] = copied(a, r->launch.stores[i]);
        fields_add(in, "credential_reads", value_set(stores, r->launch.store_count));
    }
    if (count >= 1)
        fields_add(in, "arg1", args[0]);
    if (count >= 2)
        fields_add(in, "arg2", args[1]);
    fields_add(in, "arg_count", value_long((int64_t)count));
    fields_add(in, "args", value_set(args, count));
}

static void mcp_input(struct fields *in, const struct request *r, const struct config *c) {
    (void)c;
    const char *item = mcp_item_field(r->mcp.method);
    fields_add(in, "server", copied(in->arena, r->mcp.server));
    fields_add(in, "method", copied(in->arena, r->mcp.method));
    if (item)
        fields_add(in, item, copied(in->arena, r->mcp.item));
}

static bool opens_a_file(const struct event *asked) {
    struct slice operation = field_of(&asked->input, "operation", DW_ENTITY).entity.id;
    return slice_is(operation, fs_operations[FS_READ_CONTENT]) ||
           slice_is(operation, fs_operations[FS_ENUMERATE]) ||
           slice_is(operation, fs_operations[FS_WRITE_CONTENT]);
}

static void fs_output(struct fields *out, const struct event *asked, struct outcome outcome) {
    bool opened = outcome.kind == OUTCOME_INDETERMINATE ? opens_a_file(asked)
                                                        : outcome.kind == OUTCOME_DESCRIPTOR;
    fields_add(out, "result",
               enumerated("Box::FsResponseResult", opened ? "descriptor_issued" : "completed"));
}

static void http_output(struct fields *out, const struct event *asked, struct outcome outcome) {
    (void)asked;
    fields_add(out, "status", value_long(outcome.kind == OUTCOME_COMPLETED ? outcome.status : 200));
}

static void launch_output(struct fields *out, const struct event *asked, struct outcome outcome) {
    (void)asked;
    fields_add(out, "status",
               value_long(outcome.kind == OUTCOME_INDETERMINATE ? 0 : outcome.status));
}

static void mcp_output(struct fields *out, const struct event *asked, struct outcome outcome) {
    (void)asked;
    fields_add(out, "is_error", value_bool(outcome.kind == OUTCOME_COMPLETED && outcome.status));
}

static const struct {
    const char *id;
    void (*input)(struct fields *in, const struct request *r, const struct config *c);
    void (*output)(struct fields *out, const struct event *asked, struct outcome outcome);
} actions[ACTIONS] = {
    [ACTION_FS_READ] = { "fs:read", fs_input, fs_output },
    [ACTION_FS_WRITE] = { "fs:write", fs_input, fs_output },
    [ACTION_FS_DELETE] = { "fs:delete", fs_input, fs_output },
    [ACTION_FS_MOVE] = { "fs:move", fs_input, fs_output },
    [ACTION_NET_CONNECT] = { "net:connect", connect_input, NULL },
    [ACTION_HTTP_REQUEST] = { "http:request", http_input, http_output },
    [ACTION_SHELL_EXEC] = { "shell:exec", launch_input, launch_output },
    [ACTION_SHELL_SPAWN] = { "shell:spawn", launch_input, launch_output },
    [ACTION_MCP_CALL] = { "mcp:call", mcp_input, mcp_output },
};

struct slice event_action_id(enum action action) {
    return slice_of(actions[action].id);
}

struct event event_of_request(struct arena *a, const struct request *r, const struct config *c) {
    struct fields in = { .arena = a };
    actions[r->action].input(&in, r, c);
    return (struct event){
        .action = event_action_id(r->action),
        .kind = EVENT_REQUEST,
        .input = fields_record(&in),
    };
}

static struct dw_value with_member(struct arena *a, struct dw_value input, const char *name,
                                   struct dw_value value) {
    struct dw_field *fields = arena_alloc(a, input.record.count, sizeof *fields);
    for (size_t i = 0; i < input.record.count; i++) {
        fields[i] = input.record.fields[i];
        if (slice_is(fields[i].name, name))
            fields[i].value = value;
    }
    return value_record(fields, input.record.count);
}

struct event event_of_outcome(struct arena *a, const struct event *asked, struct outcome outcome) {
    struct event event = *asked;
    event.kind = outcome.kind == OUTCOME_FAILED ? EVENT_ERROR : EVENT_RESPONSE;
    if (outcome.kind == OUTCOME_FAILED)
        return event;

    struct fields out = { .arena = a };
    size_t action = 0;
    while (action < COUNT(actions) && !slice_is(asked->action, actions[action].id))
        action++;
    if (action < COUNT(actions) && actions[action].output)
        actions[action].output(&out, asked, outcome);
    event.unsure = outcome.kind == OUTCOME_INDETERMINATE;
    if (out.count)
        event.output = fields_record(&out);

    /* When the fate of a request is unknown, all that it declared may have been delivered. */
    if (action == ACTION_HTTP_REQUEST &&
        outcome.body_bytes >= (event.unsure ? event_number(asked, "body_bytes") : 0))
        event.input = with_member(a, asked->input, "body_bytes", value_long(outcome.body_bytes));
    return event;
}

struct event event_with_declared_fields(struct arena *a, const struct event *past,
                                        const struct gateway_config *gateway) {
    static const enum dw_kind kinds[FIELD_TYPES] = {
        [FIELD_LONG] = DW_LONG,
        [FIELD_STRING] = DW_STRING,
        [FIELD_BOOL] = DW_BOOL,
    };
    struct event event = *past;
    struct dw_value all = field_of(&past->input, "fields", DW_RECORD);
    struct fields kept = { .arena = a };
    for (size_t i = 0; i < all.record.count; i++) {
        const struct dw_field *member = &all.record.fields[i];
        const struct field_config *declared = schema_find_field(gateway, member->name);
        if (declared && kinds[declared->type] == member->value.kind)
            fields_add(&kept, declared->name, member->value);
    }
    if (kept.count < all.record.count)
        event.input = with_member(a, past->input, "fields", fields_record(&kept));
    return event;
}

struct slice event_string(const struct event *event, const char *name) {
    return field_of(&event->input, name, DW_STRING).string;
}

int64_t event_number(const struct event *event, const char *name) {
    return field_of(&event->input, name, DW_LONG).number;
}

static struct slice mcp_subject(struct arena *a, const struct event *event) {
    struct slice server = event_string(event, "server"), method = event_string(event, "method");
    const char *field = mcp_item_field(arena_str(a, method));
    struct slice item = field ? event_string(event, field) : method;
    return slice_of(
        arena_format(a, "%.*s%s%.*s", SLICE_ARG(server), method.len ? "/" : "", SLICE_ARG(item)));
}

struct slice event_subject(struct arena *a, const struct event *event) {
    if (slice_is(event->action, "mcp:call"))
        return mcp_subject(a, event);
    if (slice_eq(event->action, BOX_MISSED.id))
        return event_string(event, "id");
    if (slice_starts(event->action, SLICE("fs:")))
        return event_string(event, "path");
    if (slice_is(event->action, "shell:exec"))
        return event_string(event, "program");
    if (slice_is(event->action, "shell:spawn"))
        return event_string(event, "program_path");
    struct slice host = event_string(event, "host"), path = event_string(event, "path");
    return slice_of(arena_format(a, "%.*s:%" PRId64 "%.*s", SLICE_ARG(host),
                                 event_number(event, "port"), SLICE_ARG(path)));
}
