#include "policy/history/obligations.h"

#include "policy/fields.h"
#include "policy/history/history.h"
#include "policy/schema.h"

#define IDS_MEMBER "obligations"

void obligations_reset(struct obligations *o, const struct dw_policy *policy) {
    obligations_free(o);
    o->policy = policy;
    o->count = dw_policy_obligation_count(policy);
    o->debts = o->count ? xcalloc(o->count, sizeof *o->debts) : NULL;
}

void obligations_free(struct obligations *o) {
    free(o->debts);
    *o = (struct obligations){ 0 };
}

/* As in a rule, the window includes its end. */
static bool is_late(const struct dw_obligation *obligation, int64_t opened, int64_t now) {
    return opened < history_time_before(now, obligation->seconds);
}

static bool is_miss_of(const struct dw_obligation *obligation, const struct dw_event *event) {
    if (!dw_uid_eq(event->action, BOX_MISSED))
        return false;
    struct dw_value input = field_of(&event->logged, "input", DW_RECORD);
    return slice_eq(field_of(&input, "id", DW_STRING).string, obligation->id);
}

void obligations_observe(struct obligations *o, const struct dw_event *event) {
    for (size_t i = 0; i < o->count; i++) {
        const struct dw_obligation *obligation = dw_policy_obligation(o->policy, i);
        struct debt *debt = &o->debts[i];
        if (debt->open && is_miss_of(obligation, event)) {
            /* The oldest is settled even if a replay's window is longer than the miss's was. */
            debt->open =
                debt->newest != debt->oldest && !is_late(obligation, debt->newest, event->time);
            debt->oldest = debt->newest;
        }
        if (debt->open && dw_obligation_is_met(obligation, event))
            debt->open = false;
        if (dw_obligation_opens(obligation, event)) {
            debt->oldest = debt->open ? debt->oldest : event->time;
            debt->newest = event->time;
            debt->open = true;
        }
    }
}

void obligations_close_all(struct obligations *o) {
    for (size_t i = 0; i < o->count; i++)
        o->debts[i] = (struct debt){ 0 };
}

void obligations_add_ids(const struct obligations *o, struct arena *scratch, struct buf *entry) {
    if (!o->count)
        return;
    struct dw_value *ids = arena_alloc(scratch, o->count, sizeof *ids);
    for (size_t i = 0; i < o->count; i++)
        ids[i] = value_string(dw_policy_obligation(o->policy, i)->id);
    entry_extend(entry, IDS_MEMBER, value_set(ids, o->count));
}

static void exempt_unlisted(struct obligations *o, struct dw_value ids) {
    for (size_t i = 0; i < o->count; i++) {
        struct dw_value id = value_string(dw_policy_obligation(o->policy, i)->id);
        o->debts[i].exempt = true;
        for (size_t k = 0; o->debts[i].exempt && k < ids.set.count; k++)
            o->debts[i].exempt = !dw_value_same(&id, &ids.set.items[k]);
    }
}

void obligations_replay(struct obligations *o, struct arena *scratch, const struct entry *entry,
                        struct slice bytes) {
    struct dw_value whole;
    if (entry->kind == ENTRY_START || entry->kind == ENTRY_STOP)
        obligations_close_all(o);
    if (o->count && (entry->kind == ENTRY_START || entry->kind == ENTRY_RELOAD) &&
        entry_decode(scratch, bytes, &whole))
        exempt_unlisted(o, field_of(&whole, IDS_MEMBER, DW_SET));
}

bool obligations_is_overdue(const struct obligations *o, size_t number, int64_t now) {
    return o->debts[number].open &&
           is_late(dw_policy_obligation(o->policy, number), o->debts[number].oldest, now);
}

/* A snapshot is of a run under this very policy, so none is exempt. */
void obligations_save(const struct obligations *o, struct buf *out) {
    for (size_t i = 0; i < o->count; i++) {
        wire_put_u64(out, o->debts[i].open);
        wire_put_i64(out, o->debts[i].oldest);
        wire_put_i64(out, o->debts[i].newest);
    }
}

void obligations_restore(struct obligations *o, struct wire *in) {
    for (size_t i = 0; i < o->count; i++) {
        o->debts[i].open = wire_u64(in, 1);
        o->debts[i].oldest = wire_i64(in);
        o->debts[i].newest = wire_i64(in);
    }
}
