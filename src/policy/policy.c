#include "policy/policy.h"

#include "base/io.h"
#include "base/lock.h"
#include "journal/durable.h"
#include "policy/history/upkeep.h"
#include "policy/schema.h"
#include "policy/telemetry.h"

#include <inttypes.h>

struct policy {
    const struct config *config;
    struct rules rules;
    struct box_dir dir;
    int telemetry_fd;
    struct buf run_id;
    char *journal_path, *full_reason;

    pthread_mutex_t upkeep_lock; /* Taken before `lock`. */

    pthread_mutex_t lock; /* Guards what follows. Never held to sync, except to start a segment. */
    struct history history;
    struct records *records;
    struct arena scratch;
    bool failed;
    struct err failure;
};

struct permit {
    struct arena arena; /* Owns everything here, itself included. */
    struct event event;
    bool by_rule;
};

/* Keeps the first cause. From here on every request is denied. Both need the lock. */
static bool stop(struct policy *p, const struct err *e) {
    if (!p->failed)
        p->failure = *e;
    p->failed = true;
    return false;
}

static bool fail(struct policy *p, const char *file, struct err *e) {
    err_prefix(e, "cannot record in %s/" BOX_PRIVATE_DIR "/%s", p->config->box_dir, file);
    return stop(p, e);
}

struct policy *policy_load(const struct config *c, struct diags *d) {
    struct policy *p = xcalloc(1, sizeof *p);
    p->config = c;
    p->dir = BOX_DIR_CLOSED;
    p->telemetry_fd = -1;
    p->history = HISTORY_CLOSED;
    pthread_mutex_init(&p->upkeep_lock, NULL);
    pthread_mutex_init(&p->lock, NULL);
    if (rules_load(&p->rules, c->policy ? &c->policy->source : NULL, c->operator_home, d))
        return p;
    policy_close(p);
    return NULL;
}

static bool append_run(struct policy *p, enum entry_kind kind) {
    struct err e;
    return history_record_run(&p->history, kind, buf_str(&p->run_id), &e) ||
           fail(p, BOX_JOURNAL_DIR, &e);
}

static bool is_healthy(struct policy *p, struct err *e) {
    LOCKED(&p->lock);
    if (p->failed)
        *e = p->failure;
    return !p->failed;
}

/* Does nothing once the run has failed. */
static bool keep_up(struct policy *p, enum upkeep_moment moment, struct err *e) {
    LOCKED(&p->upkeep_lock);
    if (is_healthy(p, e) && !upkeep_run(&p->history, &p->lock, moment, e)) {
        pthread_mutex_lock(&p->lock);
        stop(p, e);
        pthread_mutex_unlock(&p->lock);
    }
    return is_healthy(p, e);
}

static bool log_control(struct policy *p, const char *operation, const char *subject) {
    struct err e;
    return (telemetry_control(p->records, operation, subject, &e) &&
            records_flush(p->records, &e)) ||
           fail(p, BOX_TELEMETRY_DIR, &e);
}

static bool run_begin(struct policy *p) {
    const struct config *c = p->config;
    unsigned char id[16];
    struct err e;
    random_bytes(id, sizeof id);
    buf_add_hex(&p->run_id, id, sizeof id);

    p->telemetry_fd = directory_make(p->dir.private_fd, BOX_TELEMETRY_DIR);
    if (p->telemetry_fd < 0)
        err_format(&e, "%m");
    else
        p->records = telemetry_open(p->telemetry_fd, p->dir.id, buf_str(&p->run_id), &e);
    if (!p->records)
        return fail(p, BOX_TELEMETRY_DIR, &e);
    return append_run(p, ENTRY_START) && log_control(p, "box_started", c->name) &&
           (!c->policy || log_control(p, "policy_installed", c->policy->path)) &&
           keep_up(p, UPKEEP_START, &e);
}

bool policy_open(struct policy *p, struct diags *d) {
    return policy_open_within(p, HISTORY_LIMITS, d);
}

bool policy_open_within(struct policy *p, struct history_limits limits, struct diags *d) {
    const struct config *c = p->config;
    struct err e;
    if (!box_dir_open(&p->dir, c, &e))
        return diag_error(d, c->box_dir_at, "%s", e.msg);
    p->journal_path = xformat("%s/" BOX_PRIVATE_DIR "/" BOX_JOURNAL_DIR, c->box_dir);
    p->full_reason = xformat("needs a record, and the box's history is full (%" PRIu64
                             " MiB); wait until its oldest events expire, after 24 hours, or move "
                             "the box directory aside to start a new box with no history",
                             limits.total_bytes >> 20);
    const struct history_setup setup = {
        .policy = p->rules.policy,
        .home = c->operator_home,
        .policy_text = c->policy ? c->policy->source.text : SLICE(""),
        .dir_fd = p->dir.journal_fd,
        .path = p->journal_path,
        .limits = limits,
    };
    if (!history_open(&p->history, &setup, c->box_dir_at, d))
        return false;
    if (!run_begin(p))
        return diag_error(d, c->box_dir_at, "%s", p->failure.msg);
    if (history_is_full(&p->history))
        diag_warn(d, (struct span){ 0 }, "every request will be refused: it %s", p->full_reason);
    return true;
}

const char *policy_box_id(const struct policy *p) {
    return p->dir.id;
}

bool policy_box_is_new(const struct policy *p) {
    return p->dir.is_new;
}

bool policy_reads_body_bytes(const struct policy *p) {
    return dw_policy_reads(p->rules.policy, BOX_ACTION(SLICE("http:request")), "input.body_bytes");
}

/* One request on its way to a verdict. */
struct question {
    const struct request *request;
    const char *gate, *reason; /* Set if a fixed check has already refused it. */
    struct arena arena;
    struct event event;
    struct slice subject;
    struct verdict verdict;
};

static bool leaves_machine(enum action action) {
    return action == ACTION_NET_CONNECT || action == ACTION_HTTP_REQUEST;
}

/* Puts the request in the history, with its verdict. One that does not fit is refused, and neither
 * the journal nor the engine hears of it. Needs the lock. */
static void judge(struct policy *p, struct question *q) {
    struct history *h = &p->history;
    if (history_is_full(h)) {
        q->verdict = verdict_of_refusal(&q->arena, q->gate ? q->gate : "history",
                                        q->gate ? q->reason : p->full_reason, q->subject);
        return;
    }
    int64_t now = run_clock_now(&h->clock);
    struct dw_decision decision = { 0 };
    struct err e;
    history_observe_request(h, &q->event, now, q->gate ? NULL : &decision);
    if (q->gate)
        q->verdict = verdict_of_refusal(&q->arena, q->gate, q->reason, q->subject);
    else
        q->verdict =
            verdict_of_decision(&q->arena, &p->rules, decision, q->request->granted, q->subject);
    const struct decided_request decided = { &q->event, q->request, &q->verdict };
    if (!history_record_request(h, &decided, now, &e)) {
        fail(p, BOX_JOURNAL_DIR, &e);
        q->event.request = 0;
    }
    if (!history_is_sound(h, &e))
        stop(p, &e);
}

/* Needs the lock. */
static bool settle(struct policy *p, const struct event *asked, struct outcome outcome) {
    struct history *h = &p->history;
    struct err e;
    if (outcome.kind == OUTCOME_NONE)
        return history_record_no_outcome(h, asked->request, &e) || fail(p, BOX_JOURNAL_DIR, &e);
    arena_reset(&p->scratch);
    struct event event = event_of_outcome(&p->scratch, asked, outcome);
    return history_record_outcome(h, &event, run_clock_now(&h->clock), &e) ||
           fail(p, BOX_JOURNAL_DIR, &e);
}

/* Needs the lock, and lets go of it meanwhile, so that other decisions do not wait for the disk. */
static void sync_journal(struct policy *p, uint64_t sequence) {
    struct err e;
    pthread_mutex_unlock(&p->lock);
    bool synced = journal_sync(p->history.journal, sequence, &e);
    pthread_mutex_lock(&p->lock);
    if (!synced)
        fail(p, BOX_JOURNAL_DIR, &e);
}

/* Needs the lock. */
static void log_decision(struct policy *p, const struct question *q) {
    const struct request *r = q->request;
    bool permitted = q->verdict.cause == CAUSE_PERMITTED;
    bool native = permitted && r->action == ACTION_SHELL_SPAWN && r->launch.direct_network;
    struct event event = q->event;
    const struct decided decided = { &event, q->subject, r->caller, &q->verdict };
    struct err e;
    bool logged = telemetry_decision(p->records, &decided, &e);
    /* Nothing that such a tool sends is decided, so its launch is logged once more, as that. */
    event.action = SLICE("egress:native");
    if (!logged || (native && !telemetry_decision(p->records, &decided, &e)) ||
        ((!permitted || native || leaves_machine(r->action)) && !records_flush(p->records, &e)))
        fail(p, BOX_TELEMETRY_DIR, &e);
}

/* Once recording has failed, no verdict stands. A permit that the journal already shows is closed
 * with an ::error, if that can still be written. Needs the lock. */
static void deny_if_failed(struct policy *p, struct question *q) {
    if (!p->failed)
        return;
    if (q->verdict.cause == CAUSE_PERMITTED)
        settle(p, &q->event, (struct outcome){ .kind = OUTCOME_FAILED });
    q->verdict = verdict_of_fault(&q->arena, p->failure.msg, q->subject);
}

static void answer(struct policy *p, struct question *q) {
    q->event = event_of_request(&q->arena, q->request, p->config->operator_home);
    q->subject = event_subject(&q->arena, &q->event);

    pthread_mutex_lock(&p->lock);
    if (!p->failed)
        judge(p, q);
    /* A power cut must not forget a watched event that something outside has already relied on. */
    if (q->verdict.cause == CAUSE_PERMITTED && leaves_machine(q->request->action))
        sync_journal(p, p->history.watched);
    deny_if_failed(p, q);
    log_decision(p, q);
    deny_if_failed(p, q);
    pthread_mutex_unlock(&p->lock);
}

struct permit *policy_ask(struct policy *p, const struct request *r, struct buf *why) {
    struct question q = { .request = r };
    answer(p, &q);
    if (q.verdict.cause != CAUSE_PERMITTED) {
        buf_add(why, q.verdict.reason);
        arena_free(&q.arena);
        return NULL;
    }
    struct permit *permit = arena_alloc(&q.arena, 1, sizeof *permit);
    *permit = (struct permit){ q.arena, q.event, !q.verdict.by_grant };
    return permit;
}

void policy_refuse(struct policy *p, const struct request *r, const char *gate, const char *reason,
                   struct buf *why) {
    struct question q = { .request = r, .gate = gate, .reason = reason };
    answer(p, &q);
    buf_add(why, q.verdict.reason);
    arena_free(&q.arena);
}

bool permit_is_by_rule(const struct permit *permit) {
    return permit->by_rule;
}

bool policy_report(struct policy *p, struct permit *permit, struct outcome outcome) {
    SCOPED(arena_free) struct arena owner = permit->arena;
    LOCKED(&p->lock);
    return settle(p, &permit->event, outcome);
}

static void flush_and_sync(struct policy *p) {
    LOCKED(&p->lock);
    struct err e;
    if (!records_flush(p->records, &e))
        fail(p, BOX_TELEMETRY_DIR, &e);
    sync_journal(p, JOURNAL_ALL);
}

bool policy_tick(struct policy *p, struct err *e) {
    flush_and_sync(p);
    return keep_up(p, UPKEEP_TICK, e);
}

/* Nobody is left to ask, so a failure that is new is told here. */
static void run_end(struct policy *p) {
    bool known = p->failed;
    struct err e;
    if (history_record_lost(&p->history, run_clock_now(&p->history.clock), &e))
        append_run(p, ENTRY_STOP);
    else
        fail(p, BOX_JOURNAL_DIR, &e);
    log_control(p, "box_stopped", p->config->name);
    flush_and_sync(p);
    if (!keep_up(p, UPKEEP_STOP, &e) && !known)
        say("warning: %s", e.msg);
}

void policy_close(struct policy *p) {
    if (!p)
        return;
    if (p->records)
        run_end(p);
    records_close(p->records);
    drop_fd(&p->telemetry_fd);
    history_close(&p->history);
    box_dir_close(&p->dir);
    rules_free(&p->rules);
    arena_free(&p->scratch);
    buf_free(&p->run_id);
    free(p->journal_path);
    free(p->full_reason);
    pthread_mutex_destroy(&p->upkeep_lock);
    pthread_mutex_destroy(&p->lock);
    free(p);
}
