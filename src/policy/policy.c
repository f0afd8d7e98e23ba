#include "policy/policy.h"

#include "base/io.h"
#include "base/lock.h"
#include "journal/durable.h"
#include "policy/epoch.h"
#include "policy/history/upkeep.h"
#include "policy/schema.h"
#include "policy/scribe.h"

#include <inttypes.h>

struct policy {
    const struct config *config;
    struct rules rules;
    struct box_dir dir;
    int telemetry_fd;
    struct epoch epoch;
    struct scribe *scribe;
    struct buf run_id;
    char *journal_path, *full_reason;

    pthread_mutex_t upkeep_lock; /* Taken before `lock`. */

    pthread_mutex_t lock; /* Guards what follows. Never held to sync, except to start a segment. */
    struct history history;
    struct arena scratch;
    bool failed;
    struct err failure;
};

/* One request on its way to a verdict and, if that permits it, to an outcome. */
struct permit {
    struct arena arena;            /* Owns everything here, itself included. */
    const struct request *request; /* Only until the verdict. */
    const char *gate, *reason;     /* Set if a fixed check has already refused it. */
    const char *caller;
    struct event event;
    struct slice subject;
    struct verdict verdict;
    int64_t decided_at; /* By the wall clock. */
    bool unlogged;
};

static void permit_free(struct permit *permit) {
    struct arena owner = permit->arena;
    arena_free(&owner);
}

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
    p->epoch = EPOCH_CLOSED;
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
    return (scribe_control(p->scribe, operation, subject, &e) && scribe_flush(p->scribe, &e)) ||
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
        p->scribe = scribe_open(p->telemetry_fd, p->dir.id, buf_str(&p->run_id), &e);
    if (!p->scribe)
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
    if (!epoch_open(&p->epoch, &e) || !box_dir_open(&p->dir, c, &e))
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

int policy_epoch_fd(const struct policy *p) {
    return p->epoch.fd;
}

bool policy_box_is_new(const struct policy *p) {
    return p->dir.is_new;
}

bool policy_reads_body_bytes(const struct policy *p) {
    return dw_policy_reads(p->rules.policy, BOX_ACTION(SLICE("http:request")), "input.body_bytes");
}

static bool leaves_machine(enum action action) {
    return action == ACTION_NET_CONNECT || action == ACTION_HTTP_REQUEST;
}

/* Puts the request in the history, with its verdict. One that does not fit is refused, and neither
 * the journal nor the engine hears of it. Needs the lock. */
static void judge(struct policy *p, struct permit *q) {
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

static struct decided decided_of(const struct permit *q) {
    return (struct decided){ &q->event, q->subject, q->caller, &q->verdict, q->decided_at };
}

/* Needs the lock. */
static void log_decision(struct policy *p, struct permit *q) {
    const struct request *r = q->request;
    bool permitted = q->verdict.cause == CAUSE_PERMITTED;
    bool native = permitted && r->action == ACTION_SHELL_SPAWN && r->launch.direct_network;
    q->decided_at = wall_clock_now();
    if ((q->unlogged = permitted && r->withheld))
        return;
    struct decided decided = decided_of(q);
    struct err e;
    bool logged = scribe_decision(p->scribe, &decided, &e);
    /* Nothing that such a tool sends is decided, so its launch is logged once more, as that. */
    struct event again = q->event;
    again.action = SLICE("egress:native");
    decided.event = &again;
    if (!logged || (native && !scribe_decision(p->scribe, &decided, &e)) ||
        ((!permitted || native || leaves_machine(r->action)) && !scribe_flush(p->scribe, &e)))
        fail(p, BOX_TELEMETRY_DIR, &e);
}

/* Once recording has failed, no verdict stands. A permit that the journal already shows is closed
 * with an ::error, if that can still be written. Needs the lock. */
static void deny_if_failed(struct policy *p, struct permit *q) {
    if (!p->failed)
        return;
    if (q->verdict.cause == CAUSE_PERMITTED)
        settle(p, &q->event, (struct outcome){ .kind = OUTCOME_FAILED });
    q->verdict = verdict_of_fault(&q->arena, p->failure.msg, q->subject);
}

static struct permit *answer(struct policy *p, const struct request *r, const char *gate,
                             const char *reason) {
    struct arena arena = { 0 };
    struct permit *q = arena_alloc(&arena, 1, sizeof *q);
    *q = (struct permit){ arena, r, gate, .reason = reason };
    q->caller = r->caller ? arena_str(&q->arena, slice_of(r->caller)) : NULL;
    q->event = event_of_request(&q->arena, r, p->config->operator_home);
    q->subject = event_subject(&q->arena, &q->event);

    LOCKED(&p->lock);
    if (!p->failed)
        judge(p, q);
    /* A power cut must not forget a watched event that something outside has already relied on. */
    if (q->verdict.cause == CAUSE_PERMITTED && leaves_machine(r->action))
        sync_journal(p, p->history.watched);
    deny_if_failed(p, q);
    log_decision(p, q);
    deny_if_failed(p, q);
    return q;
}

static void explain_and_free(struct permit *denied, struct buf *why) {
    buf_add(why, denied->verdict.reason);
    permit_free(denied);
}

struct permit *policy_ask(struct policy *p, const struct request *r, struct buf *why) {
    struct permit *q = answer(p, r, NULL, NULL);
    if (q->verdict.cause == CAUSE_PERMITTED)
        return q;
    explain_and_free(q, why);
    return NULL;
}

void policy_refuse(struct policy *p, const struct request *r, const char *gate, const char *reason,
                   struct buf *why) {
    explain_and_free(answer(p, r, gate, reason), why);
}

bool permit_is_by_rule(const struct permit *permit) {
    return !permit->verdict.by_grant;
}

bool policy_report(struct policy *p, struct permit *permit, struct outcome outcome) {
    LOCKED(&p->lock);
    bool recorded = settle(p, &permit->event, outcome);
    struct err e;
    if (!permit->unlogged)
        permit_free(permit);
    else if (!scribe_queue(p->scribe, decided_of(permit), permit->arena, &e))
        return fail(p, BOX_TELEMETRY_DIR, &e);
    return recorded;
}

static void flush_and_sync(struct policy *p) {
    LOCKED(&p->lock);
    struct err e;
    if (!scribe_flush(p->scribe, &e))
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
    if (p->scribe)
        run_end(p);
    scribe_close(p->scribe);
    drop_fd(&p->telemetry_fd);
    history_close(&p->history);
    epoch_close(&p->epoch);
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
