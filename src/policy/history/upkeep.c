#include "policy/history/upkeep.h"

#include "base/lock.h"
#include "policy/history/checkpoint.h"

enum { KEEP_SECONDS = 24 * 60 * 60 };

static struct journal_position end_of(const struct history *h, pthread_mutex_t *lock) {
    LOCKED(lock);
    return journal_end(h->journal);
}

static bool was_read_back(const struct history *h, enum journal_step step, struct err *e) {
    if (step == JOURNAL_END)
        return true;
    if (step != JOURNAL_DAMAGED)
        return err_wrap(e, "read the history in %s", h->setup.path);
    struct err cause = *e;
    return err_set(e, HISTORY_DAMAGED, h->setup.path, cause.msg);
}

/* A segment that is old by the events' own times is of no use to any rule, for those times never go
 * back. But they follow a wall clock that was ahead at a start, so the segment is also kept until
 * the machine has been seen to run that long, unless its room is needed. Needs the lock. */
static size_t count_expired(const struct history *h, int64_t now) {
    const struct survey *s = &h->survey;
    int64_t horizon = dw_policy_horizon(h->setup.policy);
    int64_t keep = horizon > KEEP_SECONDS ? horizon : KEEP_SECONDS;
    size_t count = 0;
    for (; count + 1 < s->count; count++) {
        const struct surveyed *segment = &s->segments[count];
        bool witnessed = segment->uptime < history_time_before(s->uptime, keep);
        if (segment->extent.end.time >= history_time_before(now, keep) ||
            !(witnessed || history_is_full(h)))
            break;
    }
    return count;
}

/* Writes again each open permit whose only record is about to go. Needs the lock. */
static bool carry_pending(struct history *h, uint64_t last_dropped, int64_t now, struct err *e) {
    for (const struct pending_request *r = pending_next(&h->pending, 0); r;) {
        uint64_t request = r->request;
        struct event asked;
        if (r->recorded_at <= last_dropped) {
            if (!history_pending_event(&h->scratch, r, &asked, e))
                return false;
            entry_of_open_permit(&h->encoded, &asked);
            if (!history_append(h, now, e))
                return false;
            pending_add(&h->pending, request, journal_end(h->journal).sequence,
                        buf_slice(&h->encoded));
        }
        r = pending_next(&h->pending, request);
    }
    return true;
}

/* The entry also puts the present time in the journal, so that no later run can start from a time
 * at which the dropped events would still count. */
static bool announce_expiry(struct history *h, pthread_mutex_t *lock, size_t *count,
                            struct err *e) {
    LOCKED(lock);
    int64_t now = run_clock_now(&h->clock);
    *count = count_expired(h, now);
    if (*count == 0)
        return true;
    uint64_t last_dropped = h->survey.segments[*count].extent.start.sequence;
    entry_of_expiry(&h->encoded, last_dropped);
    return history_append(h, now, e) && carry_pending(h, last_dropped, now, e);
}

static bool drop_expired(struct history *h, pthread_mutex_t *lock, size_t *count, struct err *e) {
    const struct surveyed *segments = h->survey.segments;
    if (!announce_expiry(h, lock, count, e))
        return false;
    if (*count == 0)
        return true;
    if (!journal_sync(h->journal, JOURNAL_ALL, e) ||
        !journal_drop_before(h->journal, segments[*count].extent.start.segment, e))
        return false;
    LOCKED(lock);
    for (size_t i = 0; i < *count; i++)
        h->dropped_bytes += segments[i].extent.end.offset;
    survey_forget(&h->survey, *count);
    return true;
}

/* During a run a snapshot holds up decisions and serves only after a crash, so it waits until the
 * journal has grown by more than it would write. */
static bool snapshot_is_due(const struct history *h, enum upkeep_moment moment) {
    const struct history_limits *limits = &h->setup.limits;
    if (moment != UPKEEP_TICK)
        return h->unsaved_bytes >= limits->snapshot_bytes;
    return h->unsaved_bytes >= limits->segment_bytes && h->unsaved_bytes >= 2 * h->snapshot_bytes;
}

static bool draft_if_due(struct history *h, pthread_mutex_t *lock, enum upkeep_moment moment,
                         int *draft, struct err *e) {
    LOCKED(lock);
    if (dw_engine_is_sound(h->engine) && snapshot_is_due(h, moment)) {
        if (!journal_flush(h->journal, e))
            return err_wrap(e, "cannot record in %s", h->setup.path);
        *draft = checkpoint_draft(h);
    }
    return history_is_sound(h, e);
}

/* The sync fails if any append has, so an engine that is ahead of the journal is never kept. */
static bool take_snapshot(struct history *h, pthread_mutex_t *lock, enum upkeep_moment moment,
                          struct err *e) {
    SCOPED(drop_fd) int draft = -1;
    if (!draft_if_due(h, lock, moment, &draft, e))
        return false;
    if (draft < 0)
        return true;
    if (!journal_sync(h->journal, JOURNAL_ALL, e))
        return err_wrap(e, "cannot record in %s", h->setup.path);
    snapshot_commit(h->setup.dir_fd, draft);
    return true;
}

bool upkeep_run(struct history *h, pthread_mutex_t *lock, enum upkeep_moment moment,
                struct err *e) {
    struct survey *s = &h->survey;
    size_t surveyed = s->count, dropped = 0;
    survey_keep_time(s, boot_clock_now());
    if (!was_read_back(h, survey_catch_up(s, end_of(h, lock).segment, e), e))
        return false;
    bool grew = s->count > surveyed;

    if (moment == UPKEEP_STOP) {
        if (!was_read_back(h, survey_finish(s, h->setup.limits.snapshot_bytes, e), e))
            return false;
    } else if (!drop_expired(h, lock, &dropped, e)) {
        return err_wrap(e, "cannot drop expired history in %s", h->setup.path);
    }
    if (moment != UPKEEP_TICK || grew || dropped)
        survey_save(s);
    return take_snapshot(h, lock, moment, e);
}
