/* The steps of one decision, and the calls that take them all at once. */
#include "policy/state.h"

#include "policy/holds/petition.h"
#include "policy/tools/arguments.h"

static void prepare_mcp(const struct policy *p, struct permit *q) {
    const struct roster *roster =
        roster_find(p->rosters, &p->config->gateway, event_string(&q->event, "server").ptr);
    const struct process_config *process = roster->server->process;
    q->leaves = !process || process->direct_network;
    if (!q->arguments)
        return;
    q->tool_gate =
        tool_gate_prepare(&q->arena, roster, event_string(&q->event, "tool").ptr, q->arguments);
    if (process) { /* For an http server, a denial by mcp:call comes first. */
        q->gate = q->tool_gate->gate;
        q->reason = q->tool_gate->reason;
    }
}

void permit_fit_rules(const struct policy *p, struct permit *q) {
    if (q->action == ACTION_MCP_CALL)
        prepare_mcp(p, q);
    if (q->lacks && q->lacks & p->needs) {
        q->gate = "reload";
        q->reason = UNFIT_FOR_RELOAD;
    }
}

static unsigned lacks_of(const struct request *r) {
    return r->action == ACTION_HTTP_REQUEST && r->http.body_bytes < 0        ? NEEDS_BODY_BYTES
           : r->action == ACTION_NET_CONNECT && r->net.proxied && !r->net.ip ? NEEDS_ADDRESS
                                                                             : 0;
}

struct permit *permit_new(const struct policy *p, const struct request *r) {
    struct arena arena = { 0 };
    struct permit *q = arena_alloc(&arena, 1, sizeof *q);
    *q = (struct permit){
        .arena = arena,
        .action = r->action,
        .granted = r->granted,
        .has_outcome = request_has_outcome(r),
        .withheld = r->withheld,
        .call = r->petition,
        .leaves = action_leaves_machine(r->action),
        .lacks = lacks_of(r),
        .arguments = r->action == ACTION_MCP_CALL ? r->mcp.arguments : NULL,
        .native = r->action == ACTION_SHELL_SPAWN && r->launch.direct_network,
        .note = r->action == ACTION_HTTP_REQUEST && r->http.unasked ? "secret_unasked" : NULL,
    };
    q->caller = r->caller ? arena_str(&q->arena, slice_of(r->caller)) : NULL;
    q->trace = trace_copy(&q->arena, r->trace);
    q->event = event_of_request(&q->arena, r, p->config);
    q->subject = event_subject(&q->arena, &q->event);
    permit_fit_rules(p, q);
    return q;
}

void permit_keep_arguments(struct permit *q) {
    if (!q->arguments)
        return;
    struct dw_value *kept = arena_alloc(&q->arena, 1, sizeof *kept);
    *kept = arguments_copy(&q->arena, q->arguments);
    q->arguments = kept;
}

struct event permit_whole_request(const struct permit *q) {
    struct event event = q->event;
    if (q->tool_gate)
        event.tool = q->tool_gate->part;
    return event;
}

void permit_free(struct permit *q) {
    struct arena owner = q->arena;
    arena_free(&owner);
}

static struct keeping keeping(struct permit *q, const struct dw_receipt **receipt) {
    return q->keeps_receipts ? (struct keeping){ &q->arena, receipt } : NOT_KEPT;
}

void policy_announce_change(struct policy *p, uint64_t watched_before) {
    if (p->permits_can_lapse && p->history.watched != watched_before)
        ++p->epoch.shared->count;
}

/* The second gate allows whatever no rule forbids. */
static void judge_tool(struct policy *p, struct permit *q, int64_t now) {
    struct tool_gate *g = q->tool_gate;
    if (g->gate) {
        q->verdict = verdict_of_refusal(&q->arena, g->gate, g->reason, q->subject);
        return;
    }
    if (g->problem) {
        q->verdict = verdict_of_bad_request(&q->arena, g->problem, q->subject);
    } else {
        q->event.tool = g->part;
        struct dw_decision decision = consent_waive(
            &q->consent, &p->rules,
            tool_gate_sift(g, history_observe_tool(&p->history, &q->event, now, &g->context)));
        if (decision.rule_count || decision.error_count)
            q->verdict = verdict_of_decision(&q->arena, &p->rules, decision, true, q->subject);
    }
    if ((q->by_tool_gate = !permit_is_given(q)))
        q->note = "tool_gate";
}

static void note_answer(struct permit *q) {
    q->verdict.answer = q->consent.answer;
    q->verdict.asked = q->consent.rules;
    q->verdict.asked_count = q->consent.count;
    if (q->consent.answer && !q->note)
        q->note = arena_format(&q->arena, "ask_%s", verdict_answer_name(&q->verdict));
}

void permit_judge(struct policy *p, struct permit *q, int64_t now) {
    struct history *h = &p->history;
    q->decided_at = wall_clock_now();
    if (p->failed)
        return;
    if (history_is_full(h)) { /* Neither the journal nor the engine hears of it. */
        q->verdict = verdict_of_refusal(&q->arena, q->gate ? q->gate : "history",
                                        q->gate ? q->reason : p->full_reason, q->subject);
        return;
    }
    uint64_t watched = h->watched;
    struct dw_decision decision = { 0 };
    struct err e;
    history_observe_request(h, &q->event, now, keeping(q, &q->asked), q->gate ? NULL : &decision);
    if (q->gate)
        q->verdict = verdict_of_refusal(&q->arena, q->gate, q->reason, q->subject);
    else if (consent_refuses(&q->consent))
        q->verdict = q->consent.refusal;
    else
        q->verdict = verdict_of_decision(&q->arena, &p->rules,
                                         consent_waive(&q->consent, &p->rules, decision),
                                         q->granted, q->subject);
    if (q->tool_gate && permit_is_given(q))
        judge_tool(p, q, now);
    note_answer(q);
    policy_announce_change(p, watched);
    const struct decided_request decided = { &q->event, &q->verdict, q->caller, q->granted,
                                             q->has_outcome };
    if (!history_stage_request(h, &decided, now, &e)) {
        policy_fail(p, BOX_JOURNAL_DIR, &e);
        q->event.request = 0;
    }
    if (!history_is_sound(h, &e))
        policy_stop(p, &e);
}

bool permit_settle(struct policy *p, struct permit *q, struct outcome outcome) {
    struct history *h = &p->history;
    struct err e;
    if (outcome.kind == OUTCOME_NONE)
        return history_stage_no_outcome(h, q->event.request, &e) ||
               policy_fail(p, BOX_JOURNAL_DIR, &e);
    int64_t now = misses_catch_up(p);
    arena_reset(&p->scratch);
    uint64_t watched = h->watched;
    struct event event = event_of_outcome(&p->scratch, &q->event, outcome);
    bool staged = history_stage_outcome(h, &event, now, keeping(q, &q->settled), &e);
    policy_announce_change(p, watched);
    return staged || policy_fail(p, BOX_JOURNAL_DIR, &e);
}

void permit_deny_if_failed(struct policy *p, struct permit *q) {
    if (!p->failed)
        return;
    if (permit_is_given(q) && permit_settle(p, q, (struct outcome){ .kind = OUTCOME_FAILED }))
        policy_write(p);
    q->verdict = verdict_of_fault(&q->arena, p->failure.msg, q->subject);
}

struct decided permit_decided(const struct permit *q) {
    return (struct decided){ &q->event,     q->subject, q->caller, &q->verdict,
                             q->decided_at, q->note,    q->trace };
}

void policy_log(struct policy *p, const struct decided *d) {
    struct err e;
    if (p->witness)
        p->witness(p->witness_context, d);
    if (!scribe_decision(p->scribe, d, &e))
        policy_stop(p, &e);
}

static void log_decision(struct policy *p, struct permit *q) {
    bool permitted = permit_is_given(q), native = permitted && q->native;
    if ((q->unlogged = permitted && q->withheld))
        return;
    struct decided decided = permit_decided(q);
    policy_log(p, &decided);
    /* Nothing that such a tool sends is decided, so its launch is logged once more, as that. */
    struct event again = q->event;
    again.action = SLICE("egress:native");
    decided.event = &again;
    if (native)
        policy_log(p, &decided);
    if (!permitted || native || q->leaves)
        policy_flush_log(p);
}

void permit_decide(struct policy *p, struct permit *q, int64_t now) {
    permit_judge(p, q, now);
    if (q->event.request && !(permit_is_given(q) && q->withheld) && !policy_write(p))
        q->event.request = 0;
    /* A power cut must not forget a watched event that something outside has already relied on. */
    if (permit_is_given(q) && q->leaves)
        policy_sync(p, p->history.watched);
    permit_deny_if_failed(p, q);
    log_decision(p, q);
    permit_deny_if_failed(p, q);
}

/* False if it is held instead. */
static bool decide(struct policy *p, struct permit *q, struct petition *petition) {
    LOCKED(&p->lock);
    struct timespec deadline = { 0 };
    int64_t now;
    do {
        now = misses_catch_up(p);
        if (petition && petition_holds(p, petition, q, now))
            return false;
    } while (turn_await(p, q, now, &deadline));
    permit_decide(p, q, now);
    if (permit_is_given(q))
        turn_begin(&p->turns, q);
    return true;
}

static void explain_and_free(struct permit *denied, struct buf *why) {
    buf_add(why, denied->verdict.reason);
    permit_free(denied);
}

struct permit *policy_ask(struct policy *p, const struct request *r, struct buf *why) {
    struct permit *q = permit_new(p, r);
    if (!r->can_wait)
        q->unheld = "cannot wait for it at this point";
    if (!decide(p, q, r->petition))
        return NULL;
    if (permit_is_given(q))
        return q;
    explain_and_free(q, why);
    return NULL;
}

bool policy_foresees(struct policy *p, const struct request *r) {
    LOCKED(&p->lock);
    if (p->failed)
        return false;
    int64_t now = misses_catch_up(p);
    arena_reset(&p->scratch);
    const struct event event = event_of_request(&p->scratch, r, p->config);
    struct shown asked;
    history_shape_supposed(&p->history, &asked, &event, now);
    return verdict_would_permit(
        dw_engine_decide_as_if(p->history.engine, &asked.event, &(struct dw_supposition){ 0 }),
        r->granted);
}

void policy_refuse(struct policy *p, const struct request *r, const char *gate, const char *reason,
                   struct buf *why) {
    struct permit *q = permit_new(p, r);
    q->gate = gate;
    q->reason = reason;
    decide(p, q, NULL);
    explain_and_free(q, why);
}

bool permit_is_by_rule(const struct permit *permit) {
    return !permit->verdict.by_grant;
}

bool policy_report(struct policy *p, struct permit *permit, struct outcome outcome) {
    LOCKED(&p->lock);
    turn_end(&p->turns, permit);
    bool recorded = permit_settle(p, permit, outcome) && policy_write(p);
    struct err e;
    if (!permit->unlogged)
        permit_free(permit);
    else if (!scribe_queue(p->scribe, permit_decided(permit), permit->arena, &e))
        return policy_stop(p, &e);
    return recorded;
}

void policy_log_withheld(struct policy *p) {
    scribe_catch_up(p->scribe);
}
