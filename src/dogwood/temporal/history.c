#include "dogwood/temporal/history.h"

#include "base/io.h"
#include "dogwood/limits.h"
#include "dogwood/temporal/doubt.h"
#include "dogwood/temporal/search.h"

/* Change it whenever the same policy and events would leave other bytes, or bytes that mean
 * something else. */
enum { STATE_VERSION = 2 };

/* Feeds, by number and in order. */
struct audience {
    size_t *feeds;
    size_t count;
};

/* Of one event. */
struct arrival {
    struct dw_moment moment;
    struct dw_cell logged_slice;
    bool declared;
};

struct dw_history {
    const struct dw_policy *policy;
    struct dw_plan plan;
    struct audience *by_action; /* By dw_action_number. */
    struct audience of_all;     /* The feeds that have no predicate. */
    struct dw_track slices;     /* Each slice's latest moment. */
    struct dw_store store;
    int64_t observed;

    struct arrival newest;
    struct dw_footprint *footprints; /* The newest event's. There is room for one in each feed. */
    size_t footprint_count;

    /* As they were when the trial began. */
    struct {
        int64_t now, observed;
        struct arrival newest;
        const struct dw_declaration *action;
    } real;

    struct dw_search search;
};

struct dw_history *dw_history_new(const struct dw_policy *p, int64_t ticks_per_second,
                                  bool ordered) {
    struct dw_history *h = xcalloc(1, sizeof *h);
    struct arena *a = &h->plan.arena;
    h->policy = p;
    dw_plan_build(&h->plan, p, ticks_per_second, ordered);
    h->by_action = arena_alloc(a, p->schema.actions.count + 1, sizeof *h->by_action);
    h->footprints = arena_alloc(a, h->plan.feed_count, sizeof *h->footprints);
    h->slices = (struct dw_track){ (unsigned)h->plan.feed_count, .sliced = true };
    for (size_t i = 0; i < h->plan.feed_count; i++) {
        const struct dw_feed *feed = h->plan.feeds[i];
        struct audience *audience =
            feed->guard ? &h->by_action[dw_action_number(p, feed->guard->action)] : &h->of_all;
        *ARENA_PUSH(a, audience->feeds, audience->count) = i;
        if (feed->track.retention > h->slices.retention)
            h->slices.retention = feed->track.retention;
    }
    random_bytes(&h->store.secret, sizeof h->store.secret);
    h->store.now = INT64_MIN;
    h->search.store = &h->store;
    h->search.ordered = ordered;
    return h;
}

void dw_history_free(struct dw_history *h) {
    dw_slots_free(&h->store.slots);
    dw_pages_free(&h->store.pages);
    dw_trial_free(&h->store.trial);
    dw_plan_free(&h->plan);
    free(h);
}

static struct dw_cell logged_slice(const struct dw_history *h, const struct dw_event *event) {
    const struct dw_event_schema *events = &h->policy->events;
    struct dw_cell keys[DW_MAX_PINS];
    for (size_t k = 0; k < events->key_count; k++) {
        struct dw_path path = events->keys[k]->path;
        keys[k] = dw_cell_of(h->store.secret, dw_value_at(&event->logged, path.names, path.count));
    }
    return dw_cell_join(h->store.secret, DW_DOMAIN_SLICE, keys, events->key_count);
}

static int64_t latest_of_slice(struct dw_history *h, struct dw_cell slice) {
    struct dw_entry e;
    struct dw_cell key = dw_track_key(&h->store, &h->slices, slice, NULL);
    return dw_track_find(&h->store, &h->slices, key, INT64_MAX, NULL, &e) ? e.moment.at
                                                                          : DW_NO_MOMENT;
}

/* False if the event belongs to no slice, and so can never be seen again. */
static bool enter_slice(struct dw_history *h, const struct dw_event *event) {
    h->newest.logged_slice = logged_slice(h, event);
    h->newest.declared = h->search.action && dw_events_kind(&h->policy->events, event->kind);
    if (!h->newest.declared || h->newest.logged_slice.high == DW_CELL_UNDEFINED)
        return false;
    if (h->plan.counts_moments) {
        h->newest.moment.before = latest_of_slice(h, h->newest.logged_slice);
        dw_track_add(&h->store, &h->slices,
                     dw_track_key(&h->store, &h->slices, h->newest.logged_slice, NULL),
                     h->newest.moment, NULL, &(struct dw_footprint){ 0 });
    }
    return true;
}

static bool offer(struct dw_history *h, struct dw_feed *feed) {
    struct dw_search *s = &h->search;
    if (feed->guard && !slice_eq(feed->guard->node->name, s->event->kind))
        return false;
    s->looked_back = false;
    bool holds = dw_search_holds(s, feed->steps);
    if (s->looked_back && !h->store.trial.running)
        feed->looked_back_at = s->now.at;
    if (!holds)
        return false;
    dw_track_add(&h->store, &feed->track, dw_track_key(&h->store, &feed->track, s->slice, s->env),
                 s->now, s->env, &h->footprints[h->footprint_count++]);
    return true;
}

void dw_history_advance(struct dw_history *h, int64_t time) {
    if (!h->plan.ordered || time > h->store.now)
        h->store.now = time;
}

bool dw_history_observe(struct dw_history *h, const struct dw_event *event,
                        const struct dw_declaration *action) {
    dw_history_advance(h, event->time);
    h->newest.moment = (struct dw_moment){ h->observed, h->store.now, h->observed - 1 };
    h->observed++;
    h->footprint_count = 0;
    h->search.recent_count = 0;
    h->search.action = action;
    if (!h->policy->block_count || (h->policy->events.key_count && !enter_slice(h, event)))
        return false;

    struct dw_search *s = &h->search;
    s->event = event;
    s->now = h->newest.moment;
    s->slice = h->newest.logged_slice;
    s->keys_agree = s->now_in_slice = true;
    const struct audience *own = &h->by_action[dw_action_number(h->policy, action)],
                          *all = &h->of_all;
    bool matters = h->plan.counts_moments;
    for (size_t i = 0, k = 0; i < own->count || k < all->count;) {
        bool own_first = k == all->count || (i < own->count && own->feeds[i] < all->feeds[k]);
        matters |= offer(h, h->plan.feeds[own_first ? own->feeds[i++] : all->feeds[k++]]);
    }
    return matters;
}

const struct dw_receipt *dw_history_receipt(const struct dw_history *h, struct arena *a) {
    size_t size = h->footprint_count * sizeof *h->footprints;
    struct dw_receipt *r = arena_alloc(a, 1, sizeof *r + size);
    r->moment = h->newest.moment;
    r->count = h->footprint_count;
    if (size)
        memcpy(r->footprints, h->footprints, size);
    return r;
}

bool dw_history_would_watch(const struct dw_history *h, const struct dw_event *event,
                            const struct dw_declaration *action) {
    const struct audience *own = &h->by_action[dw_action_number(h->policy, action)];
    for (size_t i = 0; i < own->count; i++)
        if (dw_search_could_hold(h->plan.feeds[own->feeds[i]]->steps, event, action))
            return true;
    return h->plan.counts_moments || h->of_all.count;
}

static void expire_all(struct dw_history *h) {
    for (size_t i = 0; i < h->plan.feed_count; i++)
        dw_track_expire(&h->store, &h->plan.feeds[i]->track);
}

static int newest_first(const void *left, const void *right) {
    const struct dw_receipt *const *a = left, *const *b = right;
    return ((*a)->moment.at < (*b)->moment.at) - ((*a)->moment.at > (*b)->moment.at);
}

static void overlook(struct dw_history *h, const struct dw_receipt *const *without, size_t count) {
    struct dw_overlooked *o = &h->search.overlooked;
    o->items = xcalloc(count, sizeof(struct dw_receipt *));
    for (size_t i = 0; i < count; i++)
        if (without[i])
            o->items[o->count++] = without[i];
    qsort(o->items, o->count, sizeof(struct dw_receipt *), newest_first);
    for (size_t i = 0; i < o->count; i++)
        for (size_t k = 0; k < o->items[i]->count; k++)
            dw_track_retract(&h->store, &o->items[i]->footprints[k], o->items[i]->moment.at);
}

void dw_history_suppose(struct dw_history *h, const struct dw_receipt *const *without,
                        size_t count) {
    /* What has expired already goes for good, or else every trial would pay to drop it again. */
    expire_all(h);
    h->real.now = h->store.now;
    h->real.observed = h->observed;
    h->real.newest = h->newest;
    h->real.action = h->search.action;
    dw_trial_begin(&h->store.trial, &h->store.pages);
    if (count)
        overlook(h, without, count);
}

void dw_history_undo(struct dw_history *h) {
    dw_trial_undo(&h->store.trial, &h->store.pages);
    free(h->search.overlooked.items);
    h->search.overlooked = (struct dw_overlooked){ 0 };
    h->store.now = h->real.now;
    h->observed = h->real.observed;
    h->newest = h->real.newest;
    h->search.action = h->real.action;
    h->search.recent_count = 0;
}

bool dw_history_doubts(const struct dw_history *h, size_t block, bool answer) {
    return h->search.overlooked.count &&
           dw_doubt(&h->plan, h->plan.routines[block].steps, h->search.overlooked, h->store.now) &
               (answer ? DW_WRONGLY_TRUE : DW_WRONGLY_FALSE);
}

/* An entity's supplied attributes come before its `id` and `type`, which go in `spare`. */
static const struct dw_value *entity_attribute(const struct dw_event *request, struct dw_uid uid,
                                               struct slice name, struct dw_value *spare) {
    const struct dw_entity *entity = dw_entity_find(request->entities, request->entity_count, uid);
    const struct dw_value *supplied = entity ? dw_value_member(&entity->attributes, name) : NULL;
    if (supplied || (!slice_is(name, "id") && !slice_is(name, "type")))
        return supplied;
    *spare = (struct dw_value){ DW_STRING, .string = slice_is(name, "id") ? uid.id : uid.type };
    return spare;
}

static const struct dw_value *follow(const struct dw_event *request, const struct dw_node *path,
                                     struct dw_value *spare) {
    if (path->op == DW_OP_CONTEXT)
        return &request->context;
    if (path->op != DW_OP_ATTRIBUTE) {
        const struct dw_value *who =
            path->op == DW_OP_PRINCIPAL ? &request->principal : &request->resource;
        return who->kind == DW_ENTITY ? who : NULL;
    }
    const struct dw_value *owner = follow(request, path->kids[0], spare);
    return owner == &request->principal || owner == &request->resource
               ? entity_attribute(request, owner->entity, path->name, spare)
               : dw_value_member(owner, path->name);
}

static struct dw_cell request_value(struct dw_history *h, const struct dw_event *request,
                                    const struct dw_node *path) {
    struct dw_value spare;
    return dw_search_cell(&h->search, follow(request, path, &spare));
}

/* A request sees the slice that its own scope and context name, whatever it logged. */
static void face_request(struct dw_history *h, const struct dw_event *request) {
    const struct dw_event_schema *events = &h->policy->events;
    struct dw_search *s = &h->search;
    s->event = request;
    s->now = h->newest.moment;
    s->keys_agree = s->now_in_slice = true;
    if (!events->key_count)
        return;
    struct dw_cell keys[DW_MAX_PINS];
    for (size_t k = 0; k < events->key_count; k++)
        keys[k] = request_value(h, request, events->keys[k]->kids[0]);
    s->slice = dw_cell_join(h->store.secret, DW_DOMAIN_SLICE, keys, events->key_count);
    s->keys_agree = dw_cell_eq(s->slice, h->newest.logged_slice);
    s->now_in_slice = s->keys_agree && h->newest.declared;
    if (!s->now_in_slice)
        s->now.before = latest_of_slice(h, s->slice);
}

bool dw_history_holds(struct dw_history *h, size_t block, const struct dw_event *request) {
    const struct dw_routine *r = &h->plan.routines[block];
    face_request(h, request);
    for (size_t i = 0; i < r->input_count; i++)
        h->search.env[r->inputs[i].variable] = request_value(h, request, r->inputs[i].path);
    return dw_search_holds(&h->search, r->steps);
}

size_t dw_history_save(struct dw_history *h, struct buf *head) {
    expire_all(h); /* So that it does not show whether a trial did. */
    wire_put_u64(head, STATE_VERSION);
    wire_put_u64(head, h->store.secret.low);
    wire_put_u64(head, h->store.secret.high);
    wire_put_i64(head, h->store.now);
    wire_put_u64(head, (uint64_t)h->observed);
    dw_pages_save(&h->store.pages, head);
    dw_slots_save(&h->store.slots, head);
    for (size_t i = 0; i < h->plan.feed_count; i++)
        dw_track_save(&h->plan.feeds[i]->track, head);
    return h->store.pages.count;
}

bool dw_history_restore(struct dw_history *h, struct slice head, dw_page_reader *read,
                        void *context) {
    struct wire in = { .rest = head };
    if (h->observed || wire_u64(&in, UINT64_MAX) != STATE_VERSION)
        return false;
    h->store.secret.low = wire_u64(&in, UINT64_MAX);
    h->store.secret.high = wire_u64(&in, UINT64_MAX);
    h->store.now = wire_i64(&in);
    h->observed = (int64_t)wire_u64(&in, INT64_MAX / 2);
    h->store.pages.read = read;
    h->store.pages.context = context;
    dw_pages_restore(&h->store.pages, &in);
    dw_slots_restore(&h->store.slots, &h->store.pages, &in);
    for (size_t i = 0; i < h->plan.feed_count; i++)
        dw_track_restore(&h->plan.feeds[i]->track, &h->store.pages, &in);
    return wire_done(&in);
}

bool dw_history_copy_page(struct dw_history *h, size_t page, void *out) {
    return dw_pages_copy(&h->store.pages, page, out);
}

bool dw_history_is_sound(const struct dw_history *h) {
    return !h->store.pages.lost;
}
