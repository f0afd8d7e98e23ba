/* The input is a trace. It is written back, and replayed under a policy that reads much of it. */
#include "dogwood/trace/trace.h"

#include "verdicts.h"

#include <inttypes.h>

static const struct source schema = {
    "schema",
    SLICE_INIT("entity Team in [Team]; entity Till; entity Way enum [\"cash\"];\n"
               "entity User in [Team] { level: Long, boss?: User, teams?: Set<Team> };\n"
               "action Pay appliesTo { principal: User, resource: Till, context: { input: {\n"
               "  n: Long, s?: String, l?: Set<Long>, d?: decimal, way?: Way } } };\n"),
};

static const struct source rules = {
    "policy",
    SLICE_INIT("permit () when { principal in Team::\"a\" || principal.boss.level > 2 };\n"
               "permit () when { context.input.l.containsAny([1, context.input.n * 2]) };\n"
               "permit () when { context.input.d.lessThan(decimal(\"1.5\")) };\n"
               "permit () when { ip(context.input.s).isInRange(ip(\"10.0.0.0/8\")) };\n"
               "permit () when { datetime(context.input.s).toTime() < duration(\"1h\") };\n"
               "permit () when { duration(context.input.s).toSeconds() == context.input.n };\n"
               "forbid () when { context.input.s like \"*a*b\" && context.input.l == [1] };\n"
               "forbid () when temporal {\n"
               "  sum_within(a, 10s, Action::\"Pay\"::response{ input.n: a }) > 9 };\n"
               "forbid () when temporal { !Action::\"Pay\"::error{} since within 1m\n"
               "  Action::\"Pay\"::response{ input.l: context.input.l } };\n"),
};

static void add_string(struct buf *out, struct slice s) {
    buf_add_char(out, '"');
    for (size_t i = 0; i < s.len; i++)
        if ((unsigned char)s.ptr[i] < ' ' || s.ptr[i] == '"' || s.ptr[i] == '\\')
            buf_printf(out, "\\u{%x}", s.ptr[i]);
        else
            buf_add_char(out, s.ptr[i]);
    buf_add_char(out, '"');
}

static void add_uid(struct buf *out, struct dw_uid uid) {
    buf_printf(out, "%.*s::", SLICE_ARG(uid.type));
    add_string(out, uid.id);
}

static void add_value(struct buf *out, const struct dw_value *v);

static void add_record(struct buf *out, const char *opener, const struct dw_value *v, char closer) {
    buf_add_str(out, opener);
    for (size_t i = 0; i < v->record.count; i++) {
        add_string(out, v->record.fields[i].name);
        buf_add_char(out, ':');
        add_value(out, &v->record.fields[i].value);
        buf_add_char(out, ',');
    }
    buf_add_char(out, closer);
}

static void add_value(struct buf *out, const struct dw_value *v) {
    switch (v->kind) {
    case DW_NULL:
        buf_add_str(out, "null");
        break;
    case DW_BOOL:
        buf_add_str(out, v->truth ? "true" : "false");
        break;
    case DW_LONG:
        buf_printf(out, "%" PRId64, v->number);
        break;
    case DW_DECIMAL:
        buf_printf(out, "%s%" PRId64 ".%04" PRId64, v->number < 0 ? "-" : "",
                   imaxabs(v->number / 10000), imaxabs(v->number % 10000));
        break;
    case DW_RAW_DECIMAL:
        buf_add(out, v->string);
        break;
    case DW_STRING:
        add_string(out, v->string);
        break;
    case DW_ENTITY:
        add_uid(out, v->entity);
        break;
    case DW_SET:
        buf_add_char(out, '[');
        for (size_t i = 0; i < v->set.count; i++) {
            add_value(out, &v->set.items[i]);
            buf_add_char(out, ',');
        }
        buf_add_char(out, ']');
        break;
    default:
        REQUIRE(v->kind == DW_RECORD);
        add_record(out, "{", v, '}');
    }
}

static void check_written_back(const struct dw_event *event) {
    SCOPED(buf_free) struct buf line = { 0 };
    SCOPED(diags_free) struct diags d = { 0 };
    buf_printf(&line, "@%" PRId64, event->time);
    add_record(&line, " request_context(", &event->context, ')');
    add_uid(&line, event->action);
    buf_printf(&line, "::%.*s", SLICE_ARG(event->kind));
    add_record(&line, "(", &event->logged, ')');

    const struct source source = { "again", buf_slice(&line) };
    SCOPED(dw_trace_close) struct dw_trace t = dw_trace_open(&source);
    struct dw_event again;
    REQUIRE(dw_trace_next(&t, &again, &d) && again.time == event->time);
    REQUIRE(dw_uid_eq(again.action, event->action) && slice_eq(again.kind, event->kind));
    REQUIRE(dw_value_same(&again.logged, &event->logged));
    REQUIRE(dw_value_equal(&again.context, &event->context));
}

static const struct dw_policy *the_policy(void) {
    static const struct dw_policy *p;
    SCOPED(diags_free) struct diags d = { 0 };
    if (!p)
        p = dw_policy_load(&(struct dw_sources){ &rules, .action_schema = &schema }, &d);
    REQUIRE(p);
    return p;
}

void fuzz_one(struct slice input) {
    const struct source source = { "trace", input };
    SCOPED(diags_free) struct diags d = { 0 };
    bool ordered, sound = dw_trace_check(&source, &ordered, &d);
    require_complaints(&d, sound);
    if (!sound)
        return;
    const struct dw_policy *p = the_policy();
    struct dw_engine *engine = dw_engine_new(p, 1), *scanning = dw_engine_new_unordered(p, 1);
    SCOPED(dw_trace_close) struct dw_trace t = dw_trace_open(&source);
    for (struct dw_event event; dw_trace_next(&t, &event, &d);) {
        check_written_back(&event);
        if (ordered)
            require_one_verdict(p, engine, scanning, &event);
    }
    dw_engine_free(engine);
    dw_engine_free(scanning);
}
