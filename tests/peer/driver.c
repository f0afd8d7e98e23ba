/* driver.c: puts Cedar cases to src/dogwood. Each line of input is a JSON object with a "schema",
 * and gets a line with a list of results:
 *
 *   - With "policies", "entities" and "requests", in Cedar's JSON forms: for each request
 *     { "decision", "reason", "errors" }, the last two listing rules by number, or { "refused" }.
 *   - With "each", a list of policies: { "loads", "valid", "warnings", "messages" } for each.
 *   - With neither: one such result, for the schema alone. */
#include "base/err.h"
#include "dogwood/engine.h"
#include "dogwood/extension.h"
#include "dogwood/program.h"

#include <jansson.h>
#include <stdio.h>

static struct slice text_of(const json_t *string) {
    return (struct slice){ json_string_value(string), json_string_length(string) };
}

static struct slice text_at(const json_t *object, const char *key) {
    if (!json_is_string(json_object_get(object, key)))
        die("the case lacks the string `%s`", key);
    return text_of(json_object_get(object, key));
}

static struct dw_uid uid_of(const json_t *json) {
    if (json_object_get(json, "__entity"))
        json = json_object_get(json, "__entity");
    return (struct dw_uid){ text_at(json, "type"), text_at(json, "id") };
}

static struct dw_value entity_of(const json_t *json) {
    return (struct dw_value){ .kind = DW_ENTITY, .entity = uid_of(json) };
}

static struct dw_value value_of(struct arena *a, json_t *json, const struct dw_type *type);

/* { "fn": NAME, "arg": VALUE }, or "args" with a list. */
static struct dw_value call_of(struct arena *a, const json_t *call) {
    json_t *list = json_object_get(call, "args");
    size_t count = list ? json_array_size(list) : 1;
    const struct dw_function *f = dw_function_find(text_at(call, "fn"), count > 1);
    if (!f || dw_function_arity(f) != count)
        die("the case calls an unknown function");
    struct dw_value args[COUNT(f->takes)], out = { .kind = f->gives };
    for (size_t i = 0; i < count; i++)
        args[i] = value_of(a, list ? json_array_get(list, i) : json_object_get(call, "arg"),
                           dw_type_plain(f->takes[i]));
    if (!f->apply(f, args, &out))
        die("the case holds a malformed `%s`", f->name);
    return out;
}

/* `every` is the type of all members, as with tags. Either type may be null. */
static struct dw_value record_of(struct arena *a, json_t *object, const struct dw_type *type,
                                 const struct dw_type *every) {
    struct dw_field *fields = arena_alloc(a, json_object_size(object), sizeof *fields);
    size_t count = 0;
    const char *key;
    json_t *member;
    json_object_foreach(object, key, member) {
        const struct dw_attribute *declared = dw_type_attribute(type, slice_of(key));
        fields[count++] =
            (struct dw_field){ slice_of(key),
                               value_of(a, member, declared ? declared->type : every) };
    }
    return (struct dw_value){ .kind = DW_RECORD, .record = { fields, count } };
}

static const char *constructor_of(enum dw_kind kind) {
    if (kind == DW_IP)
        return "ip";
    return kind >= DW_DECIMAL ? dw_kind_name(kind) : NULL;
}

/* Where the schema gives a type, the JSON may leave out `__entity` and `__extn`. */
static struct dw_value value_of(struct arena *a, json_t *json, const struct dw_type *type) {
    enum dw_kind wanted = type ? type->kind : DW_NULL;
    if (json_is_boolean(json))
        return (struct dw_value){ .kind = DW_BOOL, .truth = json_is_true(json) };
    if (json_is_integer(json))
        return (struct dw_value){ .kind = DW_LONG, .number = json_integer_value(json) };
    if (json_is_string(json)) {
        struct dw_value string = { .kind = DW_STRING, .string = text_of(json) };
        const char *name = constructor_of(wanted);
        const struct dw_function *f = name ? dw_function_find(slice_of(name), false) : NULL;
        struct dw_value made = { .kind = wanted };
        return f && f->apply(f, &string, &made) ? made : string;
    }
    if (json_is_array(json)) {
        size_t count = json_array_size(json);
        struct dw_value *items = arena_alloc(a, count, sizeof *items);
        for (size_t i = 0; i < count; i++)
            items[i] = value_of(a, json_array_get(json, i), type ? type->element : NULL);
        return (struct dw_value){ .kind = DW_SET, .set = { items, count } };
    }
    if (json_object_get(json, "__extn"))
        return call_of(a, json_object_get(json, "__extn"));
    if (json_object_get(json, "fn") && constructor_of(wanted))
        return call_of(a, json);
    if (json_object_get(json, "__entity") || (json_object_get(json, "id") && wanted == DW_ENTITY))
        return entity_of(json);
    return record_of(a, json, type, NULL);
}

static struct dw_entity *entities_of(struct arena *a, const struct dw_schema *schema,
                                     const json_t *list) {
    struct dw_entity *entities = arena_alloc(a, json_array_size(list), sizeof *entities);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *json = json_array_get(list, i), *above = json_object_get(json, "parents");
        struct dw_uid uid = uid_of(json_object_get(json, "uid"));
        const struct dw_declaration *type = dw_schema_entity(schema, uid.type);
        struct dw_uid *parents = arena_alloc(a, json_array_size(above), sizeof *parents);
        for (size_t k = 0; k < json_array_size(above); k++)
            parents[k] = uid_of(json_array_get(above, k));
        entities[i] = (struct dw_entity){
            .uid = uid,
            .attributes =
                record_of(a, json_object_get(json, "attrs"), type ? type->type : NULL, NULL),
            .tags = record_of(a, json_object_get(json, "tags"), NULL, type ? type->tags : NULL),
            .parents = parents,
            .parent_count = json_array_size(above),
        };
    }
    return entities;
}

static json_t *answer_of(struct dw_decision d) {
    if (d.error_count && d.errors[0].rule == SIZE_MAX)
        return json_pack("{ss}", "refused", d.errors[0].message);
    json_t *reason = json_array(), *errors = json_array();
    for (size_t i = 0; i < d.rule_count; i++)
        json_array_append_new(reason, json_integer((json_int_t)d.rules[i]));
    for (size_t i = 0; i < d.error_count; i++)
        json_array_append_new(errors, json_integer((json_int_t)d.errors[i].rule));
    return json_pack("{ss so so}", "decision", d.allow ? "allow" : "deny", "reason", reason,
                     "errors", errors);
}

static void decide_all(const struct dw_policy *p, const json_t *job, json_t *answers) {
    SCOPED(arena_free) struct arena a = { 0 };
    const json_t *requests = json_object_get(job, "requests");
    const json_t *store = json_object_get(job, "entities");
    const struct dw_entity *entities = entities_of(&a, &p->schema, store);
    struct dw_engine *engine = dw_engine_new(p, 1);
    for (size_t i = 0; i < json_array_size(requests); i++) {
        const json_t *request = json_array_get(requests, i);
        struct dw_uid uid = uid_of(json_object_get(request, "action"));
        const struct dw_declaration *action = dw_table_find(&p->schema.actions, uid);
        struct dw_event event = {
            .action = uid,
            .kind = SLICE("request"),
            .context = record_of(&a, json_object_get(request, "context"),
                                 action ? action->type : NULL, NULL),
            .principal = entity_of(json_object_get(request, "principal")),
            .resource = entity_of(json_object_get(request, "resource")),
            .entities = entities,
            .entity_count = json_array_size(store),
        };
        dw_engine_observe(engine, &event);
        json_array_append_new(answers, answer_of(dw_engine_decide(engine, &event)));
    }
    dw_engine_free(engine);
}

/* Appends the answers to the job's requests or, if it has none, the verdict on the text. */
static void put(const json_t *job, struct slice text, json_t *results) {
    struct source schema = { "schema", text_at(job, "schema") }, policies = { "policies", text };
    struct dw_sources sources = { .policy = &policies, .action_schema = &schema };
    SCOPED(diags_free) struct diags d = { 0 };
    SCOPED(buf_free) struct buf messages = { 0 };
    struct dw_policy *p = dw_policy_load(&sources, &d);
    if (!p)
        dw_policy_validate_remains(&sources, &d);
    if (p && json_object_get(job, "requests")) {
        decide_all(p, job, results);
    } else {
        bool valid = p && dw_policy_validate(p, &d);
        diags_render(&d, "", &messages);
        json_array_append_new(results, json_pack("{sb sb si ss}", "loads", p != NULL, "valid",
                                                 valid, "warnings", (int)d.warnings, "messages",
                                                 buf_str(&messages)));
    }
    dw_policy_free(p);
}

static json_t *run(const json_t *job) {
    const json_t *each = json_object_get(job, "each");
    json_t *results = json_array();
    for (size_t i = 0; i < json_array_size(each); i++)
        put(job, text_of(json_array_get(each, i)), results);
    if (!each)
        put(job, text_of(json_object_get(job, "policies")), results);
    return results;
}

int main(void) {
    SCOPED(drop_str) char *line = NULL;
    size_t cap = 0;
    while (getline(&line, &cap, stdin) > 0) {
        json_error_t error;
        json_t *job = json_loads(line, JSON_ALLOW_NUL, &error);
        if (!job)
            die("read a case: %s", error.text);
        json_t *result = run(job);
        if (json_dumpf(result, stdout, JSON_COMPACT) < 0 || putchar('\n') < 0 || fflush(stdout))
            die("write a result");
        json_decref(result);
        json_decref(job);
    }
    return 0;
}
