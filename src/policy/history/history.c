#include "policy/history/history.h"

#include "policy/fields.h"
#include "policy/schema.h"

#include <inttypes.h>

void history_shape(struct shown *s, const struct event *event, int64_t time) {
    struct slice request_id = decimal_of(&s->request_id, (int64_t)event->request);
    s->fields[0] = (struct dw_field){ SLICE("input"), event->input };
    s->fields[1] = (struct dw_field){ SLICE("callerPrincipal"), value_entity(BOX_PRINCIPAL) };
    s->fields[2] = (struct dw_field){ SLICE("callerResource"), value_entity(BOX_RESOURCE) };
    s->fields[3] = (struct dw_field){ SLICE("requestId"), value_string(request_id) };
    s->fields[4] = (struct dw_field){ SLICE("output"), event->output };
    s->event = (struct dw_event){
        .time = time,
        .action = BOX_ACTION(event->action),
        .kind = event->kind,
        .logged = value_record(s->fields, event->output.kind == DW_RECORD ? 5 : 4),
        .context = value_record(s->fields, 1),
        .principal = value_entity(BOX_PRINCIPAL),
        .resource = value_entity(BOX_RESOURCE),
        .unsure = event->unsure,
    };
}

void history_shape_tool(struct shown *s, const struct event *event, int64_t time,
                        const struct dw_value *context) {
    history_shape(s, event, time);
    s->fields[0].value = event->tool.arguments;
    s->event.action = (struct dw_uid){ event->tool.type, event_string(event, "tool") };
    if (context)
        s->event.context = *context;
}

void history_shape_supposed(struct history *h, struct shown *s, const struct event *event,
                            int64_t now) {
    dw_engine_advance(h->engine, now); /* Or each trial would pay again for all that has expired. */
    history_shape(s, event, now);
}

static void show(struct history *h, const struct shown *s, uint64_t sequence, struct keeping k) {
    if (k.arena ? dw_engine_observe_kept(h->engine, &s->event, k.arena, k.receipt)
                : dw_engine_observe(h->engine, &s->event))
        h->watched = sequence;
    obligations_observe(&h->obligations, &s->event);
}

void history_observe(struct history *h, const struct event *event, int64_t time, uint64_t sequence,
                     struct keeping keeping) {
    struct shown shown;
    history_shape(&shown, event, time);
    show(h, &shown, sequence, keeping);
    if (event->tool.type.len) {
        history_shape_tool(&shown, event, time, NULL);
        show(h, &shown, sequence, NOT_KEPT);
    }
}

static uint64_t next_sequence(const struct history *h) {
    return journal_end(h->journal).sequence + 1;
}

static bool stage(struct history *h, int64_t time, struct err *e) {
    h->unsaved_bytes += h->encoded.len;
    return journal_stage(h->journal, time, buf_slice(&h->encoded), e);
}

bool history_append(struct history *h, int64_t time, struct err *e) {
    return stage(h, time, e) && journal_flush(h->journal, e);
}

bool history_is_full(const struct history *h) {
    return h->surveyed_bytes + journal_growth(h->journal) - h->dropped_bytes >=
           h->setup.limits.total_bytes;
}

void history_observe_request(struct history *h, struct event *event, int64_t time,
                             struct keeping keeping, struct dw_decision *decision) {
    struct shown shown;
    event->request = next_sequence(h);
    history_shape(&shown, event, time);
    show(h, &shown, event->request, keeping);
    if (decision)
        *decision = dw_engine_decide(h->engine, &shown.event);
}

struct dw_decision history_observe_tool(struct history *h, const struct event *event, int64_t time,
                                        const struct dw_value *context) {
    struct shown shown;
    history_shape_tool(&shown, event, time, context);
    show(h, &shown, event->request, NOT_KEPT);
    return dw_engine_decide(h->engine, &shown.event);
}

bool history_stage_request(struct history *h, const struct decided_request *d, int64_t time,
                           struct err *e) {
    entry_of_decision(&h->encoded, d);
    if (!stage(h, time, e))
        return false;
    if (d->verdict->cause == CAUSE_PERMITTED && d->has_outcome)
        pending_add(&h->pending, d->event->request, d->event->request, buf_slice(&h->encoded));
    return true;
}

bool history_stage_outcome(struct history *h, const struct event *event, int64_t time,
                           struct keeping keeping, struct err *e) {
    history_observe(h, event, time, next_sequence(h), keeping);
    entry_of_outcome(&h->encoded, event);
    pending_settle(&h->pending, event->request); /* Last: `event` may borrow from it. */
    return stage(h, time, e);
}

bool history_stage_no_outcome(struct history *h, uint64_t request, struct err *e) {
    if (!pending_has(&h->pending, request))
        return true;
    entry_of_closing(&h->encoded, request);
    pending_settle(&h->pending, request);
    return stage(h, run_clock_now(&h->clock), e);
}

bool history_pending_event(struct arena *a, const struct pending_request *r, struct event *out,
                           struct err *e) {
    struct entry entry;
    arena_reset(a);
    if (!entry_read(a, (struct slice){ r->entry, r->entry_len }, &entry))
        return err_set(e, "request %" PRIu64 " is of an unknown form", r->request);
    *out = entry.event;
    return true;
}

bool history_record_lost(struct history *h, int64_t time, struct err *e) {
    const struct pending_request *r;
    for (uint64_t done = 0; (r = pending_next(&h->pending, done));) {
        struct event asked;
        done = r->request;
        if (!history_pending_event(&h->scratch, r, &asked, e))
            return false;
        asked = event_with_declared_fields(&h->scratch, &asked, h->setup.gateway);
        struct event lost = event_of_outcome(&h->scratch, &asked,
                                             (struct outcome){ .kind = OUTCOME_INDETERMINATE });
        if (!history_stage_outcome(h, &lost, time, NOT_KEPT, e))
            return false;
    }
    return journal_flush(h->journal, e);
}

bool history_record_miss(struct history *h, struct slice id, int64_t time, struct err *e) {
    const struct dw_field input = { SLICE("id"), value_string(id) };
    const struct event miss = {
        .action = BOX_MISSED.id,
        .kind = EVENT_RESPONSE,
        .request = next_sequence(h),
        .input = value_record(&input, 1),
    };
    return history_stage_outcome(h, &miss, time, NOT_KEPT, e) && journal_flush(h->journal, e);
}

bool history_record_run(struct history *h, enum entry_kind kind, const char *run_id,
                        struct err *e) {
    entry_of_run(&h->encoded, kind, run_id, wall_clock_now());
    if (kind != ENTRY_STOP)
        obligations_add_ids(&h->obligations, &h->scratch, &h->encoded);
    return history_append(h, run_clock_now(&h->clock), e);
}

bool history_is_sound(struct history *h, struct err *e) {
    if (dw_engine_is_sound(h->engine))
        return true;
    snapshot_remove(h->setup.dir_fd);
    return err_set(e,
                   "%s/" SNAPSHOT_FILE " is damaged, and has been removed; no history is lost: run "
                   "again, and it is rebuilt from the journal",
                   h->setup.path);
}

int64_t history_time_before(int64_t now, int64_t seconds) {
    int64_t span, then;
    if (__builtin_mul_overflow(seconds, NANOSECONDS_PER_SECOND, &span) ||
        __builtin_sub_overflow(now, span, &then))
        return INT64_MIN;
    return then;
}

void history_close(struct history *h) {
    dw_engine_free(h->engine);
    snapshot_close(&h->restored);
    journal_close(h->journal);
    survey_free(&h->survey);
    pending_free(&h->pending);
    obligations_free(&h->obligations);
    arena_free(&h->scratch);
    buf_free(&h->encoded);
    *h = HISTORY_CLOSED;
}
