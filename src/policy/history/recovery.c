/* From the files that the last run left to an engine that has seen them. */
#include "policy/history/checkpoint.h"

#include <inttypes.h>

/* Reading a page of the snapshot takes about as long as replaying this much of the journal. */
enum { PAGE_COST_BYTES = 2048 };

#define NO_KEEPER ((struct history_keeper){ 0 })

struct replay {
    struct journal_position from;
    int64_t since;                /* The engine is not shown what is older. */
    bool knows_pending;           /* No permit from before `from` can be open unseen. */
    struct history_keeper keeper; /* May be zero. */
};

static void apply(struct history *h, struct replay *r, const struct journal_record *record,
                  const struct entry *entry) {
    uint64_t request = entry->event.request;
    obligations_replay(&h->obligations, &h->scratch, entry, record->bytes);
    /* A run may have died with an obligation open, however long ago. */
    if (entry_is_event(entry) && (record->time >= r->since || h->obligations.count)) {
        struct event event =
            event_with_declared_fields(&h->scratch, &entry->event, h->setup.gateway);
        history_observe(h, &event, record->time, record->sequence,
                        r->keeper.keep ? r->keeper.keep(r->keeper.context, &event) : NOT_KEPT);
    }
    if (entry->awaits_outcome)
        pending_add(&h->pending, request, record->sequence, record->bytes);
    else if (entry->kind == ENTRY_RESPONSE || entry->kind == ENTRY_ERROR ||
             entry->kind == ENTRY_CLOSED)
        pending_settle(&h->pending, request);
    else if (entry->kind == ENTRY_START || entry->kind == ENTRY_STOP)
        r->knows_pending = true;
}

static enum journal_step replay(struct history *h, struct replay *r, struct err *e) {
    SCOPED(drop_journal_reader)
    struct journal_reader *reader = journal_reader_new(h->setup.dir_fd, &r->from);
    struct journal_record record;
    enum journal_step step;
    while ((step = journal_next(reader, &record, e)) == JOURNAL_RECORD) {
        struct entry entry;
        arena_reset(&h->scratch);
        if (!entry_read(&h->scratch, record.bytes, &entry)) {
            err_format(e, "record %" PRIu64 " is of an unknown form; use a newer Boxwood",
                       record.sequence);
            return JOURNAL_FAILED;
        }
        apply(h, r, &record, &entry);
        h->unsaved_bytes += record.bytes.len;
    }
    return step;
}

static void start_afresh(struct history *h) {
    dw_engine_free(h->engine);
    snapshot_close(&h->restored);
    pending_free(&h->pending);
    obligations_reset(&h->obligations, h->setup.policy);
    h->engine = dw_engine_new(h->setup.policy, NANOSECONDS_PER_SECOND);
    h->watched = h->pages_read = h->unsaved_bytes = h->snapshot_bytes = 0;
}

/* Reads only the segments that a rule can see into, unless a run that died began before them: a
 * permit that it left open may lie anywhere. */
static enum journal_step rebuild(struct history *h, int64_t since, struct history_keeper keeper,
                                 struct err *e) {
    const struct survey *s = &h->survey;
    size_t first = 0;
    while (first + 1 < s->count && s->segments[first].extent.end.time < since)
        first++;
    start_afresh(h);
    struct replay visible = { s->segments[first].extent.start, since, first == 0, keeper };
    enum journal_step step = replay(h, &visible, e);
    if (step != JOURNAL_END || visible.knows_pending)
        return step;
    start_afresh(h);
    return replay(h, &(struct replay){ s->segments[0].extent.start, since, true, keeper }, e);
}

static enum journal_step recover(struct history *h, int64_t since, struct err *e) {
    struct replay tail = { .since = since };
    start_afresh(h);
    if (!checkpoint_restore(h, &tail.from))
        return rebuild(h, since, NO_KEEPER, e);
    enum journal_step step = replay(h, &tail, e);
    h->unsaved_bytes += h->pages_read * PAGE_COST_BYTES;
    return step;
}

static bool was_read(const struct history *h, enum journal_step step, const struct err *e,
                     struct span at, struct diags *d) {
    if (step == JOURNAL_DAMAGED)
        return diag_error(d, at, HISTORY_DAMAGED, h->setup.path, e->msg);
    return step == JOURNAL_END ||
           diag_error(d, at, "read the history in %s: %s", h->setup.path, e->msg);
}

static bool resume(struct history *h, struct diags *d, struct err *e) {
    const struct segment_extent *newest = survey_newest(&h->survey);
    h->journal = journal_resume(h->setup.dir_fd, newest->end, h->setup.limits.segment_bytes, e);
    if (!h->journal)
        return false;
    if (newest->torn)
        diag_warn(d, (struct span){ 0 },
                  "dropped a torn tail of %" PRIu64 " bytes from the history in %s: the last run "
                  "stopped while it was writing a record",
                  newest->torn, h->setup.path);
    for (size_t i = 0; i < h->survey.count; i++)
        h->surveyed_bytes += h->survey.segments[i].extent.end.offset;
    /* Finishes a drop that a crash cut short. */
    return journal_drop_before(h->journal, h->survey.segments[0].extent.start.segment, e) &&
           history_record_lost(h, newest->end.time, e);
}

bool history_open(struct history *h, const struct history_setup *setup, struct span at,
                  struct diags *d) {
    struct err e;
    h->setup = *setup;
    if (!was_read(h, survey_take(&h->survey, setup->dir_fd, boot_clock_now(), &e), &e, at, d))
        return false;
    h->clock = run_clock_start(survey_newest(&h->survey)->end.time);
    int64_t since = history_time_before(h->clock.first, dw_policy_horizon(setup->policy));
    if (!was_read(h, recover(h, since, &e), &e, at, d))
        return false;
    if (!resume(h, d, &e))
        return diag_error(d, at, "continue the history in %s: %s", setup->path, e.msg);

    /* Nothing has been decided yet, so a bad page costs only time. */
    if (!dw_engine_is_sound(h->engine) && !was_read(h, rebuild(h, since, NO_KEEPER, &e), &e, at, d))
        return false;
    if (h->restored.fd < 0)
        snapshot_remove(setup->dir_fd);
    return true;
}

bool history_adopt(struct history *h, const struct history_setup *setup,
                   struct history_keeper keeper, struct err *e) {
    struct history next = HISTORY_CLOSED;
    next.setup = *setup;
    next.survey = h->survey;
    int64_t since = history_time_before(run_clock_now(&h->clock), dw_policy_horizon(setup->policy));
    if (rebuild(&next, since, keeper, e) != JOURNAL_END) {
        next.survey = (struct survey){ 0 };
        history_close(&next);
        return err_wrap(e, "read the history in %s", setup->path);
    }
    next.journal = h->journal;
    next.clock = h->clock;
    next.surveyed_bytes = h->surveyed_bytes;
    next.dropped_bytes = h->dropped_bytes;
    h->journal = NULL;
    h->survey = (struct survey){ 0 };
    history_close(h);
    *h = next;
    return true;
}
