#include "cli/policy/changes.h"

#include "cli/commands.h"
#include "cli/log/view.h"
#include "cli/policy/findings.h"
#include "policy/review/retrial.h"
#include "policy/schema.h"

#include <inttypes.h>

enum { CHANGE_WIDTH = sizeof "permit -> deny?" - 1 };

struct counts {
    uint64_t requests, changed, doubtful, standing;
    uint64_t to[RULING_ASK + 1];
    bool launch_changed, saw_calls, saw_empty_bodies;
};

static struct slice plainly(struct slice rule) {
    return slice_is(rule, "<default-deny>") ? SLICE("default-deny") : rule;
}

static void show(struct view *v, struct past *p, const struct moment *m,
                 const struct rehearing *h) {
    static const enum colour colours[] = {
        [RULING_DENY] = COLOUR_RED, [RULING_PERMIT] = COLOUR_GREEN, [RULING_ASK] = COLOUR_YELLOW
    };
    if (v->json) {
        view_begin_object(v, p, m, slice_of(ruling_name(h->now)), h->rule);
        view_add_string(v, "was", slice_of(ruling_name(h->was)));
        view_add_string(v, "was_rule", h->was_rule);
        if (h->doubt)
            view_add_string(v, "doubt", slice_of(h->doubt));
        view_add_member(v, m, "input");
        view_add_member(v, m, "arguments");
    } else {
        view_begin_line(v, p, m, colours[h->now],
                        arena_format(&p->arena, "%s -> %s%s", ruling_name(h->was),
                                     ruling_name(h->now), h->doubt ? "?" : ""),
                        CHANGE_WIDTH);
        view_add_remark(
            v, slice_of(arena_format(&p->arena, "[%.*s -> %.*s]%s%s",
                                     SLICE_ARG(plainly(h->was_rule)), SLICE_ARG(plainly(h->rule)),
                                     h->doubt ? " Not certain: " : "", h->doubt ? h->doubt : "")));
    }
    view_end_line(v);
}

static void count(struct counts *n, const struct event *event, const struct rehearing *h) {
    n->requests++;
    n->standing += h->stands;
    n->saw_calls |= event->tool.type.len != 0;
    n->saw_empty_bodies |=
        slice_is(event->action, "http:request") && !event_number(event, "body_bytes");
    if (h->now == h->was)
        return;
    n->doubtful += h->doubt != NULL;
    n->changed += !h->doubt;
    n->to[h->now] += !h->doubt;
    n->launch_changed |= slice_is(event->action, "shell:spawn");
}

static void add_total(struct buf *out, const struct counts *n) {
    buf_printf(out, "%" PRIu64 " of %" PRIu64 " recorded verdicts would change", n->changed,
               n->requests);
    const char *joint = ": ";
    for (enum ruling_kind kind = 0; kind <= RULING_ASK; kind++)
        if (n->to[kind]) {
            buf_printf(out, "%s%" PRIu64 " to %s", joint, n->to[kind], ruling_name(kind));
            joint = ", ";
        }
    if (n->doubtful)
        buf_printf(out, "; %" PRIu64 " more might", n->doubtful);
}

static bool names_a_tool(const struct rules *rules) {
    for (size_t i = 0; i < dw_policy_action_count(rules->policy); i++)
        if (!schema_is_of_box(dw_policy_action(rules->policy, i)))
            return true;
    return false;
}

/* Only the limits that bear on this policy and this history. */
static void tell_limits(const struct retrial *r, const struct counts *n) {
    const struct dw_policy *p = r->rules->policy;
    struct dw_uid http = BOX_ACTION(event_action_id(ACTION_HTTP_REQUEST));
    const struct {
        bool applies;
        const char *text;
    } notes[] = {
        { n->changed || n->doubtful,
          "each request is judged on the past as it was recorded; after a different verdict, the "
          "agent might have done something else" },
        { n->launch_changed,
          "a launch below a permitted one keeps its shelter here, even if that one is now denied" },
        { n->saw_empty_bodies && dw_policy_reads(p, http, "input.body_bytes"),
          "a body of undeclared length was recorded as 0 bytes, unless a rule read `body_bytes`" },
        { r->config->gateway.field_count && dw_policy_reads(p, http, "input.fields"),
          "a request has only the [gateway.fields] that were declared when it was made" },
        { r->rules->statement_count > r->rules->count,
          "obligations are not replayed; rules see the misses that were recorded" },
        { n->saw_calls && names_a_tool(r->rules),
          "rules are not checked against the tools' schemas, and a large argument was recorded "
          "only if a rule read it" },
    };
    if (n->standing)
        say("note: %" PRIu64 " refusal(s) came from fixed checks, and were not tried again",
            n->standing);
    for (size_t i = 0; i < COUNT(notes); i++)
        if (notes[i].applies)
            say("note: %s", notes[i].text);
}

static int replay(const struct config *c, const struct rules *rules, bool json) {
    SCOPED(retrial_close) struct retrial r = retrial_open(c, rules);
    SCOPED(view_close) struct view v = view_open(json);
    SCOPED(buf_free) struct buf total = { 0 };
    struct counts n = { 0 };
    struct moment m;
    struct rehearing h;
    struct err e;
    enum journal_step step = JOURNAL_END;
    while (!v.over && (step = retrial_next(&r, &m, &h, &e)) == JOURNAL_RECORD) {
        count(&n, &m.entry.event, &h);
        if (h.now != h.was)
            show(&v, &r.past, &m, &h);
    }
    add_total(&total, &n);
    if (step == JOURNAL_END && !json)
        buf_printf(&v.text, "%s.\n", buf_str(&total));
    int status = view_finish(&v, step, &e);
    if (status || v.over)
        return status;
    if (json)
        say("%s", buf_str(&total));
    if (!past_exists(&r.past))
        say("this box has not run yet");
    tell_limits(&r, &n);
    return 0;
}

int changes_print(const struct policy_options *o) {
    SCOPED(diags_free) struct diags d = { 0 };
    struct config *c = config_inspect(o->config ? o->config : CONFIG_DEFAULT, &d);
    if (!c) {
        diags_print(&d);
        return EXIT_BOX_FAILED;
    }
    struct rules rules = { 0 };
    int status;
    if (rules_load(&rules, &o->sources[INPUT_POLICY], c->operator_home, &c->gateway, &d)) {
        diags_print(&d);
        status = replay(c, &rules, o->json);
    } else {
        status = findings_print_fatal(&d, o->json);
    }
    rules_free(&rules);
    config_free(c);
    return status;
}
