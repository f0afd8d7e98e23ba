#include "policy/telemetry.h"

#include "base/decimal.h"
#include "policy/clock.h"
#include "policy/fields.h"

#define POLICY(name) "strands.box.policy." name
#define TRACE(name) "strands.box.trace." name
#define CONTROL(name) "strands.box.control." name

enum { LOGGED_WORDS_MAX = 64 };

void telemetry_init(struct records *r, const char *box_id, const char *run_id) {
    const struct record_attribute resource[] = {
        { "service.name", "strands-box" },
        { "strands.box.name", box_id },
        { "strands.box.run.id", run_id },
        { "strands.box.source", "box" },
    };
    records_init(r, resource, COUNT(resource));
}

static void add_if_any(struct records *r, const char *name, struct slice value) {
    if (value.len)
        records_string(r, name, value);
}

static void add_file(struct records *r, const struct event *event) {
    records_string(r, POLICY("operation"),
                   field_of(&event->input, "operation", DW_ENTITY).entity.id);
    records_string(r, "file.path", event_string(event, "path"));
}

static void add_server(struct records *r, const struct event *event) {
    records_string(r, "server.address", event_string(event, "host"));
    records_integer(r, "server.port", event_number(event, "port"));
    add_if_any(r, "network.peer.address", event_string(event, "ip"));
    add_if_any(r, "http.request.method", event_string(event, "method"));
}

static void add_launch(struct records *r, const struct event *event) {
    struct dw_value args = field_of(&event->input, "args", DW_SET);
    struct slice words[LOGGED_WORDS_MAX] = { event_string(event, "program") };
    size_t count = 1;
    for (; count < COUNT(words) && count <= args.set.count; count++)
        words[count] = args.set.items[count - 1].string;
    records_string(r, "process.command", words[0]);
    records_strings(r, "process.command_args", words, count);
    records_integer(r, "process.args_count", (int64_t)args.set.count + 1);
    records_string(r, "process.working_directory", event_string(event, "cwd"));
}

static void add_mcp(struct records *r, const struct event *event) {
    records_string(r, "strands.box.mcp.server", event_string(event, "server"));
    add_if_any(r, "mcp.method.name", event_string(event, "method"));
}

/* By what comes before the colon of an action's id. */
static const struct {
    const char *name;
    void (*add)(struct records *r, const struct event *event);
} categories[] = {
    { "fs", add_file },      { "net", add_server }, { "http", add_server },
    { "shell", add_launch }, { "mcp", add_mcp },
};

static void add_category(struct records *r, const struct event *event) {
    struct slice rest = event->action, category = rest;
    slice_cut(&rest, ':', &category);
    records_string(r, POLICY("category"), category);
    for (size_t i = 0; i < COUNT(categories); i++)
        if (slice_is(category, categories[i].name))
            categories[i].add(r, event);
}

static void end_in_trace(struct records *r, const struct decided *d) {
    const struct trace_context *t = &d->trace;
    const struct record_span span = { d->event->action, trace_id(t), trace_parent_id(t), t->state,
                                      trace_is_sampled(t) };
    records_string(r, TRACE("parent_span_id"), span.parent_id);
    records_boolean(r, TRACE("parent_sampled"), span.sampled);
    add_if_any(r, TRACE("state"), span.state);
    records_end(r, &span);
}

void telemetry_decision(struct records *r, const struct decided *d) {
    const struct verdict *v = d->verdict;
    const struct record_kind kind = {
        .scope = "strands-box.policy",
        .event_name = POLICY("decision"),
        .severity_text = verdict_name(v),
        .severity = v->cause == CAUSE_PERMITTED ? RECORD_INFO
                    : v->cause == CAUSE_FAULT   ? RECORD_ERROR
                                                : RECORD_WARN,
    };
    records_begin(r, &kind, d->time);
    records_string(r, POLICY("action"), d->event->action);
    records_string(r, POLICY("resource"), d->subject);
    records_string(r, POLICY("verdict"), slice_of(verdict_name(v)));
    records_string(r, POLICY("cause"), slice_of(verdict_cause_name(v)));
    records_string(r, POLICY("rule"), v->rules[0]);
    records_strings(r, POLICY("determining.ids"), v->rules, v->rule_count);
    records_string(r, POLICY("principal"), SLICE("Box::Agent::\"self\""));
    add_if_any(r, POLICY("reason"), v->reason);
    add_if_any(r, POLICY("description"), v->description);
    if (d->note)
        records_string(r, POLICY("note"), slice_of(d->note));
    if (v->cause == CAUSE_FAULT) {
        records_string(r, "error.type", SLICE(POLICY("evaluation_error")));
        records_string(r, "error.message", v->fault);
    }
    add_category(r, d->event);
    if (d->caller)
        records_string(r, "process.executable.path", slice_of(d->caller));
    if (d->event->request) {
        struct decimal room;
        records_string(r, "strands.box.request.id", decimal_of(&room, (int64_t)d->event->request));
    }
    if (d->trace.parent.len)
        end_in_trace(r, d);
    else
        records_end(r, NULL);
}

void telemetry_control(struct records *r, const struct control *c) {
    static const struct record_kind kind = {
        .scope = "strands-box.control",
        .event_name = "strands.box.control",
        .severity_text = "info",
        .severity = RECORD_INFO,
    };
    records_begin(r, &kind, wall_clock_now());
    records_string(r, CONTROL("operation"), slice_of(c->operation));
    records_string(r, CONTROL("outcome"), slice_of(c->refusal ? "refused" : "ok"));
    records_string(r, CONTROL("subject"), slice_of(c->subject));
    if (c->refusal)
        records_string(r, CONTROL("reason"), slice_of(c->refusal));
    if (c->detail)
        records_string(r, CONTROL("detail"), slice_of(c->detail));
    records_end(r, NULL);
}
