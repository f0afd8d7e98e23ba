#include "policy/holds/hold.h"

#include "base/io.h"
#include "base/text.h"
#include "policy/fields.h"
#include "policy/trial.h"

#include <inttypes.h>
#include <sys/eventfd.h>

enum { OPERATION_SHOWN = 1024, RULES_SHOWN = 2048 };

struct slice hold_operation(struct arena *a, const struct permit *q) {
    struct slice command = event_string(&q->event, "command");
    struct slice how = q->action == ACTION_HTTP_REQUEST
                           ? event_string(&q->event, "method")
                           : field_of(&q->event.input, "operation", DW_ENTITY).entity.id;
    return command.len ? command
           : how.len ? slice_of(arena_format(a, "%.*s %.*s", SLICE_ARG(how), SLICE_ARG(q->subject)))
                     : q->subject;
}

/* Whether it would be permitted but for the rules that this puts in `question`. */
static bool hangs_on_answer(struct policy *p, const struct permit *q, int64_t now,
                            struct question *question) {
    if (!p->asks[q->action] || q->gate || p->failed || history_is_full(&p->history))
        return false;
    struct trial trial;
    struct dw_event room;
    trial_begin(&trial, p, q, now);
    trial.question = question;
    return trial_passes(&trial, &room, 0) && question->count;
}

static bool is_approved(const struct policy *p, const struct permit *q,
                        const struct question *question) {
    for (size_t i = 0; i < question->count; i++)
        if (!consent_covers(&q->consent, &p->rules.labels[question->rules[i]]))
            return false;
    return true;
}

struct hold *hold_find(const struct policy *p, const char *id) {
    struct hold *h;
    TAILQ_FOREACH(h, &p->holds, place)
    if (strcmp(h->id, id) == 0)
        return h;
    return NULL;
}

static void choose_id(const struct policy *p, struct hold *h) {
    do {
        unsigned char bytes[HOLD_ID_BYTES];
        SCOPED(buf_free) struct buf id = { 0 };
        random_bytes(bytes, sizeof bytes);
        buf_add_hex(&id, bytes, sizeof bytes);
        memcpy(h->id, buf_str(&id), sizeof h->id);
    } while (hold_find(p, h->id));
}

/* Each rule has said how long it will wait, so the request waits for the least. */
static void begin(struct policy *p, struct permit *q, const struct question *question) {
    const struct dw_decision forbids = { .rules = question->rules, .rule_count = question->count };
    struct verdict refusal = verdict_of_decision(&q->arena, &p->rules, forbids, true, q->subject);
    q->consent = (struct consent){ .rules = (struct slice *)refusal.rules,
                                   .count = refusal.rule_count,
                                   .refusal = refusal };
    struct hold *h = q->hold = arena_alloc(&q->arena, 1, sizeof *h);
    *h = (struct hold){ q, .open = true, .bell = -1, .seconds = INT64_MAX };
    for (size_t i = 0; i < question->count; i++)
        if (p->rules.labels[question->rules[i]].ask_seconds < h->seconds)
            h->seconds = p->rules.labels[question->rules[i]].ask_seconds;
    h->deadline = run_clock_now(&p->history.clock) + h->seconds * NANOSECONDS_PER_SECOND;
    choose_id(p, h);
    TAILQ_INSERT_TAIL(&p->holds, h, place);
    p->hold_count++;
}

static void record(struct policy *p, const struct permit *q) {
    struct history *h = &p->history;
    const struct event asked = permit_whole_request(q);
    struct err e;
    entry_of_hold(&h->encoded,
                  &(struct decided_request){ &asked, &q->consent.refusal, .caller = q->caller },
                  q->hold->id);
    if (!history_append(h, run_clock_now(&h->clock), &e))
        policy_fail(p, BOX_JOURNAL_DIR, &e);
    SCOPED(drop_str) char *subject = xformat("%.*s", SLICE_ARG(q->subject));
    policy_log_control(p, (struct control){ "operation_held", subject, .detail = q->hold->id });
}

static void announce(struct policy *p, struct permit *q) {
    const struct verdict *v = &q->consent.refusal;
    const struct authority *config = &p->config->file;
    SCOPED(buf_free) struct buf text = { 0 };
    buf_add_str(&text, "policy holds '");
    text_add_inert(&text, hold_operation(&q->arena, q), OPERATION_SHOWN);
    buf_add_str(&text, "' for the operator [policy: ");
    text_add_inert(&text, v->rules[0], RULES_SHOWN);
    buf_printf(&text, "], who has %" PRId64 " s to answer with `box approve %s", q->hold->seconds,
               q->hold->id);
    if (strcmp(config->source.name, CONFIG_DEFAULT) != 0) {
        buf_add_str(&text, " --config ");
        text_add_inert(&text, slice_of(config->path), OPERATION_SHOWN);
    }
    buf_add_str(&text, v->description.len ? "` or `box deny`: " : "` or `box deny`.");
    text_add_inert(&text, v->description, RULES_SHOWN);
    policy_tell(p, buf_slice(&text));
}

bool hold_if_asked(struct policy *p, struct permit *q, int64_t now) {
    struct question question = { .arena = &q->arena };
    if (consent_refuses(&q->consent) || !hangs_on_answer(p, q, now, &question) ||
        is_approved(p, q, &question))
        return false;
    if (q->unheld || p->hold_count == HOLDS_MAX) {
        q->gate = "approval";
        q->reason =
            arena_format(&q->arena, "needs the operator's approval [policy: %.*s], and %s",
                         SLICE_ARG(p->rules.labels[question.rules[0]].name),
                         q->unheld ? q->unheld : "too many operations wait for that already");
        return false;
    }
    begin(p, q, &question);
    record(p, q);
    announce(p, q);
    return true;
}

static void refuse(struct permit *q, enum answer answer) {
    struct verdict *v = &q->consent.refusal;
    const char *sentence =
        answer == ANSWER_DENIED ? "The operator was asked, and denied it."
        : answer == ANSWER_TIMEOUT
            ? arena_format(&q->arena,
                           "The operator was asked, and did not answer within %" PRId64 " s.",
                           q->hold->seconds)
            : "The operator was asked, but it was withdrawn before it could go ahead.";
    v->reason = slice_of(arena_format(&q->arena, "%.*s %s", SLICE_ARG(v->reason), sentence));
    q->consent.answer = answer;
}

void hold_close(struct policy *p, struct permit *q, enum answer answer) {
    struct hold *h = q->hold;
    if (!h->open)
        return;
    h->open = false;
    TAILQ_REMOVE(&p->holds, h, place);
    p->hold_count--;
    q->consent.answer = answer;
    if (consent_refuses(&q->consent))
        refuse(q, answer);
    if (h->bell >= 0)
        eventfd_write(h->bell, 1);
}

bool hold_is_open(struct policy *p, struct permit *q) {
    if (q->hold && run_clock_now(&p->history.clock) >= q->hold->deadline)
        hold_close(p, q, ANSWER_TIMEOUT);
    return q->hold && q->hold->open;
}

void hold_withdraw(struct policy *p, struct permit *q) {
    hold_close(p, q, ANSWER_WITHDRAWN);
    if (!consent_refuses(&q->consent))
        refuse(q, ANSWER_WITHDRAWN);
}

static bool asks_the_same(struct policy *p, const struct permit *q) {
    SCOPED(arena_free) struct arena a = { 0 };
    struct question question = { .arena = &a };
    if (!hangs_on_answer(p, q, misses_catch_up(p), &question) || question.count != q->consent.count)
        return false;
    for (size_t i = 0; i < question.count; i++)
        if (!slice_eq(p->rules.labels[question.rules[i]].name, q->consent.rules[i]))
            return false;
    return true;
}

void holds_reconsider(struct policy *p) {
    for (struct hold *h = TAILQ_FIRST(&p->holds), *next; h; h = next) {
        next = TAILQ_NEXT(h, place);
        if (!asks_the_same(p, h->permit))
            hold_close(p, h->permit, ANSWER_NONE);
    }
}
