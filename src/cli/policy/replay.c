/* box policy replay */
#include "cli/commands.h"

#include "base/json.h"
#include "cli/policy/changes.h"
#include "cli/policy/findings.h"
#include "cli/policy/options.h"
#include "dogwood/trace/trace.h"

#include <inttypes.h>

enum { FLUSH_BYTES = 64 << 10, ERROR_MAX = 4096 };

struct verdict {
    size_t index; /* Among the decisions. */
    int64_t time;
    struct dw_decision decision;
};

static void add_rules(struct buf *out, const struct dw_decision *d, const char *separator) {
    for (size_t i = 0; i < d->rule_count; i++)
        buf_printf(out, "%s%zu", i ? separator : "", d->rules[i]);
}

static void add_error_origin(struct buf *out, const struct dw_rule_error *error) {
    if (error->rule != SIZE_MAX)
        buf_printf(out, "while evaluating policy `policy_%zu`: ", error->rule);
}

static void add_text(struct buf *out, const struct verdict *v) {
    const struct dw_decision *d = &v->decision;
    buf_printf(out, "@%" PRId64 " (time point %zu): %s%s", v->time, v->index,
               d->allow ? "ALLOW" : "DENY", d->rule_count ? "  [rules: " : "");
    add_rules(out, d, ", ");
    buf_add_str(out, d->rule_count ? "]\n" : "\n");
    for (size_t i = 0; i < d->error_count; i++) {
        buf_add_str(out, "    error: ");
        add_error_origin(out, &d->errors[i]);
        text_add_inert(out, slice_of(d->errors[i].message), ERROR_MAX);
        buf_add_char(out, '\n');
    }
}

static void add_json(struct buf *out, const struct verdict *v) {
    const struct dw_decision *d = &v->decision;
    buf_printf(out,
               "%s\n{\"index\":%zu,\"timestamp\":%" PRId64 ",\"verdict\":\"%s\","
               "\"determining_rules\":[",
               v->index ? "," : "", v->index, v->time, d->allow ? "allow" : "deny");
    add_rules(out, d, ",");
    buf_add_str(out, "],\"errors\":[");
    for (size_t i = 0; i < d->error_count; i++) {
        buf_add_str(out, i ? ",\"" : "\"");
        add_error_origin(out, &d->errors[i]);
        json_add_escaped(out, slice_of(d->errors[i].message));
        buf_add_char(out, '"');
    }
    buf_add_str(out, "]}");
}

/* The trace has been checked. It is parsed again, so that only one event is in memory at a time. */
static int replay(const struct policy_options *o, const struct dw_policy *policy,
                  struct dw_engine *engine, struct diags *d) {
    SCOPED(dw_trace_close) struct dw_trace trace = dw_trace_open(&o->sources[INPUT_TRACE]);
    SCOPED(buf_free) struct buf out = { 0 };
    struct dw_event event;
    buf_add_str(&out, o->json ? "{\"verdicts\":[" : "");
    for (size_t index = 0; dw_trace_next(&trace, &event, d);) {
        dw_engine_observe(engine, &event);
        if (!dw_policy_decides(policy, event.kind))
            continue;
        struct verdict v = { index++, event.time, dw_engine_decide(engine, &event) };
        (o->json ? add_json : add_text)(&out, &v);
        if (out.len < FLUSH_BYTES)
            continue;
        if (print_output(buf_slice(&out)))
            return EXIT_BOX_FAILED;
        buf_truncate(&out, 0);
    }
    buf_add_str(&out, o->json ? "\n]}\n" : "");
    return print_output(buf_slice(&out));
}

int command_policy_replay(int argc, char **argv) {
    SCOPED(policy_options_free)
    struct policy_options o = { .command = "replay", .takes_trace = true };
    int status = policy_options_parse(&o, argc, argv);
    if (status || o.help)
        return status ? status : print_help();
    bool of_trace = false;
    for (enum input k = INPUT_POLICY + 1; k < INPUT_COUNT; k++)
        of_trace |= o.paths[k] != NULL;
    if (of_trace && o.config)
        return usage_error("--config replays a box's own history, with the box's schemas; leave "
                           "out either it or the options for a trace");
    if (of_trace && (!o.paths[INPUT_POLICY_SCHEMA] || !o.paths[INPUT_TRACE]))
        return usage_error("replaying a trace needs --policy-schema FILE and --trace FILE");
    status = policy_options_read(&o);
    if (status || !of_trace)
        return status ? status : changes_print(&o);

    SCOPED(diags_free) struct diags d = { 0 };
    struct dw_sources sources = policy_options_sources(&o);
    struct dw_policy *policy = dw_policy_load(&sources, &d);
    bool ordered;
    if (dw_trace_check(&o.sources[INPUT_TRACE], &ordered, &d) && policy) {
        struct dw_engine *engine = (ordered ? dw_engine_new : dw_engine_new_unordered)(policy, 1);
        status = replay(&o, policy, engine, &d);
        dw_engine_free(engine);
    } else {
        status = findings_print_fatal(&d, o.json);
    }
    dw_policy_free(policy);
    return status;
}
