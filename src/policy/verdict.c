#include "policy/verdict.h"

#include "base/text.h"

enum { SUBJECT_MAX = 1024, REASON_MAX = 4096 };

static struct verdict verdict_under(struct arena *a, enum cause cause, struct slice rule) {
    struct slice *rules = arena_alloc(a, 1, sizeof *rules);
    *rules = rule;
    return (struct verdict){ .cause = cause, .rules = rules, .rule_count = 1 };
}

static struct slice denial_text(struct arena *a, struct slice subject, struct slice tail) {
    SCOPED(buf_free) struct buf text = { 0 };
    buf_add_str(&text, "policy denied this operation on '");
    text_add_inert(&text, subject, SUBJECT_MAX);
    buf_add_char(&text, '\'');
    text_add_inert(&text, tail, REASON_MAX - text.len);
    return arena_copy(a, buf_slice(&text));
}

static void end_sentence(struct buf *text) {
    if (text->len && !slice_has(SLICE(".!?"), text->ptr[text->len - 1]))
        buf_add_char(text, '.');
}

#define UNEVALUATED " because the request could not be evaluated."

struct verdict verdict_of_fault(struct arena *a, const char *fault, struct slice subject) {
    struct verdict v = verdict_under(a, CAUSE_FAULT, SLICE("<fault>"));
    v.reason = denial_text(a, subject, SLICE(UNEVALUATED));
    v.fault = arena_copy(a, slice_of(fault));
    return v;
}

struct verdict verdict_of_bad_request(struct arena *a, const char *problem, struct slice subject) {
    struct verdict v = verdict_of_fault(a, problem, subject);
    v.reason = denial_text(a, subject, slice_of(arena_format(a, UNEVALUATED " %s", problem)));
    return v;
}

struct verdict verdict_of_refusal(struct arena *a, const char *gate, const char *reason,
                                  struct slice subject) {
    const char *rule = arena_format(a, "enforcement:%s", gate);
    struct verdict v = verdict_under(a, CAUSE_ENFORCEMENT, slice_of(rule));
    SCOPED(buf_free) struct buf tail = { 0 };
    buf_printf(&tail, " [%s]: It %s", rule, reason);
    end_sentence(&tail);
    v.reason = denial_text(a, subject, buf_slice(&tail));
    return v;
}

static void name_rules(struct arena *a, struct verdict *v, const struct rules *rules,
                       const size_t *numbers, size_t count) {
    struct slice *names = arena_alloc(a, count, sizeof *names);
    for (size_t i = 0; i < count; i++)
        names[i] = rules->labels[numbers[i]].name;
    v->rules = names;
    v->rule_count = count;
    v->description = rules->labels[numbers[0]].description;
}

static struct slice forbidden_text(struct arena *a, const struct rules *rules,
                                   struct dw_decision decision, struct slice subject) {
    SCOPED(buf_free) struct buf tail = { 0 };
    for (size_t i = 0; i < decision.rule_count; i++) {
        const struct rule_label *label = &rules->labels[decision.rules[i]];
        buf_add_str(&tail, i ? "; [policy: " : " [policy: ");
        buf_add(&tail, label->name);
        buf_add_str(&tail, label->description.len ? "]: " : "]");
        buf_add(&tail, label->description);
    }
    end_sentence(&tail);
    return denial_text(a, subject, buf_slice(&tail));
}

struct verdict verdict_of_decision(struct arena *a, const struct rules *rules,
                                   struct dw_decision decision, bool granted,
                                   struct slice subject) {
    struct verdict v;
    /* No approval could stand in for the missing permit, so that is the cause. */
    if (!granted && !decision.permit_count && verdict_only_asks(rules, decision))
        decision = dw_decision_without_forbids(decision);
    if (decision.error_count) {
        /* The rule that could not be evaluated may be the one that forbids this. */
        v = verdict_of_fault(a, decision.errors[0].message, subject);
        if (decision.errors[0].rule != SIZE_MAX)
            name_rules(a, &v, rules, &decision.errors[0].rule, 1);
    } else if (decision.rule_count) {
        v = (struct verdict){ .cause = decision.allow ? CAUSE_PERMITTED : CAUSE_FORBIDDEN };
        name_rules(a, &v, rules, decision.rules, decision.rule_count);
        if (!decision.allow)
            v.reason = forbidden_text(a, rules, decision, subject);
    } else if (granted) {
        v = verdict_under(a, CAUSE_PERMITTED, SLICE("<grant>"));
        v.by_grant = true;
    } else {
        v = verdict_under(a, CAUSE_NO_MATCH, SLICE("<default-deny>"));
        v.reason = denial_text(a, subject,
                               SLICE(" [default-deny]: No permit policy matched this request."));
    }
    return v;
}

bool verdict_would_permit(struct dw_decision decision, bool granted) {
    return !decision.error_count && (decision.rule_count ? decision.allow : granted);
}

bool verdict_only_asks(const struct rules *rules, struct dw_decision decision) {
    for (size_t i = 0; i < decision.rule_count; i++)
        if (!rules->labels[decision.rules[i]].ask_seconds)
            return false;
    return decision.rule_count > 0;
}

const char *verdict_answer_name(const struct verdict *v) {
    static const char *const names[] = {
        [ANSWER_NONE] = "",           [ANSWER_APPROVED] = "approved",   [ANSWER_DENIED] = "denied",
        [ANSWER_TIMEOUT] = "timeout", [ANSWER_WITHDRAWN] = "withdrawn",
    };
    return names[v->answer];
}

const char *verdict_name(const struct verdict *v) {
    return v->cause == CAUSE_PERMITTED ? "permit" : "deny";
}

const char *verdict_cause_name(const struct verdict *v) {
    static const char *const names[] = {
        [CAUSE_FAULT] = "internal_fault", [CAUSE_NO_MATCH] = "no_match",
        [CAUSE_FORBIDDEN] = "forbidden",  [CAUSE_ENFORCEMENT] = "enforcement",
        [CAUSE_PERMITTED] = "permitted",
    };
    return names[v->cause];
}
