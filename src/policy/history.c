#include "policy/history.h"

#include "policy/box_dir.h"
#include "policy/entry.h"
#include "policy/fields.h"
#include "policy/schema.h"

#include <inttypes.h>

static struct dw_event observe(struct history *h, struct arena *a, const struct event *event,
                               int64_t time, uint64_t sequence) {
    const char *request_id = arena_format(a, "%" PRIu64, event->request);
    struct fields logged = { .arena = a };
    fields_add(&logged, "input", event->input);
    fields_add(&logged, "callerPrincipal", value_entity(BOX_PRINCIPAL));
    fields_add(&logged, "callerResource", value_entity(BOX_RESOURCE));
    fields_add(&logged, "requestId", value_string(slice_of(request_id)));
    if (event->output.kind == DW_RECORD)
        fields_add(&logged, "output", event->output);

    struct dw_event seen = {
        .time = time,
        .action = BOX_ACTION(event->action),
        .kind = event->kind,
        .logged = fields_record(&logged),
        .context = value_record(logged.items, 1), /* `input` alone. */
        .principal = value_entity(BOX_PRINCIPAL),
        .resource = value_entity(BOX_RESOURCE),
    };
    if (dw_engine_observe(h->engine, &seen))
        h->watched = sequence;
    return seen;
}

/* Returns the step that ended the reading. */
static enum journal_step replay(struct history *h, struct journal_reader *reader, int64_t since,
                                struct err *e) {
    SCOPED(arena_free) struct arena scratch = { 0 };
    struct journal_record record;
    enum journal_step step;
    while ((step = journal_next(reader, &record, e)) == JOURNAL_RECORD) {
        struct dw_value entry;
        struct event event;
        if (record.time < since)
            continue;
        arena_reset(&scratch);
        if (!entry_decode(&scratch, record.bytes, &entry)) {
            err_format(e, "record %" PRIu64 " is of an unknown form; use a newer Boxwood",
                       record.sequence);
            return JOURNAL_FAILED;
        }
        if (entry_event(&entry, &event))
            observe(h, &scratch, &event, record.time, record.sequence);
    }
    return step;
}

/* No rule can see an event from before this, in a run that starts at `now` or later. */
static int64_t horizon_start(const struct dw_policy *policy, int64_t now) {
    int64_t span, start;
    if (__builtin_mul_overflow(dw_policy_horizon(policy), NANOSECONDS_PER_SECOND, &span) ||
        __builtin_sub_overflow(now, span, &start))
        return INT64_MIN;
    return start;
}

bool history_open(struct history *h, const struct dw_policy *policy, int journal_fd,
                  const char *path, struct span at, struct diags *d) {
    struct err e;
    int64_t now = wall_clock_now();
    h->engine = dw_engine_new(policy, NANOSECONDS_PER_SECOND);
    SCOPED(drop_journal_reader)
    struct journal_reader *reader = journal_reader_new(journal_fd, NULL);
    enum journal_step step = replay(h, reader, horizon_start(policy, now), &e);
    if (step == JOURNAL_DAMAGED)
        return diag_error(d, at, "the history in %s is damaged: %s; " BOX_DIR_REMEDY, path, e.msg);
    if (step != JOURNAL_END)
        return diag_error(d, at, "read the history in %s: %s", path, e.msg);

    struct journal_position end = journal_reader_position(reader);
    h->journal = journal_resume(journal_fd, end, JOURNAL_SEGMENT_BYTES, &e);
    if (!h->journal)
        return diag_error(d, at, "continue the history in %s: %s", path, e.msg);
    if (journal_reader_torn(reader))
        diag_warn(d, (struct span){ 0 },
                  "dropped a torn tail of %" PRIu64 " bytes from the history in %s: the last run "
                  "stopped while it was writing a record",
                  journal_reader_torn(reader), path);
    h->clock = run_clock_start(end.time > now ? end.time : now);
    return true;
}

void history_close(struct history *h) {
    if (h->engine)
        dw_engine_free(h->engine);
    journal_close(h->journal);
    buf_free(&h->encoded);
    *h = (struct history){ 0 };
}

uint64_t history_next(const struct history *h) {
    return journal_end(h->journal).sequence + 1;
}

struct dw_event history_observe(struct history *h, struct arena *a, const struct event *event,
                                int64_t time) {
    return observe(h, a, event, time, history_next(h));
}

bool history_append(struct history *h, const struct dw_value *entry, int64_t time, struct err *e) {
    buf_truncate(&h->encoded, 0);
    entry_encode(&h->encoded, entry);
    return journal_append(h->journal, time, buf_slice(&h->encoded), e);
}
