#include "policy/state.h"

#include "base/text.h"

#include <inttypes.h>

enum { ID_SHOWN = 256, DESCRIPTION_SHOWN = 2048 };

enum occasion { AT_DEADLINE, AT_END, AFTER_DEATH };

static const struct dw_obligation *obligation_of(const struct policy *p, size_t number) {
    return dw_policy_obligation(p->rules.policy, number);
}

static void add_window(struct buf *text, int64_t seconds) {
    const char *unit = seconds % 60 ? "s" : seconds % 3600 ? "m" : "h";
    buf_printf(text, "%" PRId64 "%s", seconds / dw_unit_seconds(slice_of(unit)), unit);
}

static void describe(struct buf *text, const struct policy *p, size_t number, enum occasion when) {
    const struct rule_label *label = &p->rules.labels[p->rules.count + number];
    buf_add_str(text, "missed an obligation that was ");
    if (when == AT_DEADLINE) {
        buf_add_str(text, "due within ");
        add_window(text, obligation_of(p, number)->seconds);
    } else {
        buf_add_str(text, when == AT_END ? "open when the run ended"
                                         : "open when the previous run was cut short");
    }
    buf_add_str(text, " [policy: ");
    text_add_inert(text, label->name, ID_SHOWN);
    buf_add_str(text, label->description.len ? "]: " : "].");
    text_add_inert(text, label->description, DESCRIPTION_SHOWN);
}

/* While the agent runs, the terminal is its own and nothing may wait for a reader, which the crier
 * knows how to respect. */
static void tell(struct misses *m, struct slice text, enum occasion when) {
    bool by_crier = m->cry && when == AT_DEADLINE;
    if (m->cry)
        m->cry(m->context, text, by_crier ? STDERR_FILENO : -1);
    else if (when == AFTER_DEATH)
        *ARENA_PUSH(&m->arena, m->untold, m->untold_count) = arena_copy(&m->arena, text);
    if (!by_crier)
        say("%.*s", SLICE_ARG(text));
}

void policy_tell(struct policy *p, struct slice text) {
    if (p->misses.cry)
        p->misses.cry(p->misses.context, text, STDERR_FILENO);
}

static void note_late(struct misses *m, struct slice id) {
    for (size_t i = 0; i < m->late_count; i++)
        if (slice_eq(m->late[i], id))
            return;
    *ARENA_PUSH(&m->arena, m->late, m->late_count) = arena_copy(&m->arena, id);
}

static void record(struct policy *p, size_t number, int64_t now, enum occasion when) {
    struct history *h = &p->history;
    struct slice id = obligation_of(p, number)->id;
    uint64_t watched = h->watched;
    struct err e;
    if (!history_record_miss(h, id, now, &e))
        policy_fail(p, BOX_JOURNAL_DIR, &e);
    policy_announce_change(p, watched);

    SCOPED(buf_free) struct buf text = { 0 };
    SCOPED(drop_str) char *subject = xformat("%.*s", SLICE_ARG(id));
    describe(&text, p, number, when);
    policy_log_control(
        p, (struct control){ "obligation_missed", .subject = subject, .detail = buf_str(&text) });
    p->misses.any |= when != AFTER_DEATH;
    if (when == AT_DEADLINE)
        note_late(&p->misses, id);
    tell(&p->misses, buf_slice(&text), when);
}

int64_t misses_catch_up(struct policy *p) {
    const struct obligations *o = &p->history.obligations;
    int64_t now = run_clock_now(&p->history.clock);
    for (size_t i = 0; i < o->count; i++)
        if (obligations_is_overdue(o, i, now))
            record(p, i, now, AT_DEADLINE);
    return now;
}

/* One miss can open another obligation, or its own again, so this goes round until each that was
 * ever open has had exactly one. */
static void record_all_open(struct policy *p, enum occasion when) {
    struct obligations *o = &p->history.obligations;
    SCOPED(arena_free) struct arena scratch = { 0 };
    bool *done = arena_alloc(&scratch, o->count, sizeof *done);
    int64_t now = run_clock_now(&p->history.clock);
    for (bool again = true; again;) {
        again = false;
        for (size_t i = 0; i < o->count; i++) {
            if (!o->debts[i].open || done[i] || (when == AFTER_DEATH && o->debts[i].exempt))
                continue;
            record(p, i, now, when);
            again = done[i] = true;
        }
    }
    obligations_close_all(o);
}

void misses_inherit(struct policy *p) {
    record_all_open(p, AFTER_DEATH);
}

bool misses_conclude(struct policy *p) {
    struct err e;
    bool recorded = history_record_lost(&p->history, run_clock_now(&p->history.clock), &e) ||
                    policy_fail(p, BOX_JOURNAL_DIR, &e);
    record_all_open(p, AT_END);
    return recorded;
}

void misses_free(struct misses *m) {
    arena_free(&m->arena);
}

void policy_cry_misses(struct policy *p, policy_crier *cry, void *context) {
    LOCKED(&p->lock);
    struct misses *m = &p->misses;
    m->cry = cry;
    m->context = context;
    for (size_t i = 0; i < m->untold_count; i++)
        cry(context, m->untold[i], -1);
    m->untold = NULL;
    m->untold_count = 0;
}

/* A full-screen agent hides what is said while it runs, and any other scrolls it away. */
static void remind(const struct misses *m) {
    SCOPED(buf_free) struct buf ids = { 0 };
    for (size_t i = 0; i < m->late_count; i++) {
        buf_add_str(&ids, i ? ", " : "");
        text_add_inert(&ids, m->late[i], ID_SHOWN);
    }
    if (m->late_count)
        say("obligations that were overdue during this run: %s", buf_str(&ids));
}

void policy_end_obligations(struct policy *p) {
    LOCKED(&p->lock);
    misses_conclude(p);
    remind(&p->misses);
    p->misses.cry = NULL;
}

bool policy_missed_obligation(struct policy *p) {
    LOCKED(&p->lock);
    return p->misses.any;
}
