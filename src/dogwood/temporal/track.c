#include "dogwood/temporal/track.h"

enum { WORD_TIME, WORD_AT, WORD_OLDER, FIXED_WORDS, CELL_WORDS = 2, PREFETCH_AHEAD = 4 };

#define SUPERSEDED UINT64_MAX /* In place of the link to the newer entry. */

/* Comes before each change that a trial would have to undo. */
#define AMEND(s, object) amend(s, &(object), sizeof(object))

static void amend(struct dw_store *s, void *address, size_t size) {
    if (s->trial.running)
        dw_trial_remember(&s->trial, address, size);
}

static void set_word(struct dw_store *s, uint64_t *word, uint64_t value) {
    AMEND(s, *word);
    *word = value;
}

static unsigned mask_count(dw_mask set) {
    return (unsigned)(__builtin_popcountll((uint64_t)set) +
                      __builtin_popcountll((uint64_t)(set >> 64)));
}

static bool is_keyed(const struct dw_track *t) {
    return t->keys || t->sliced;
}

static unsigned place(unsigned *size, bool wanted, unsigned words) {
    *size += wanted ? words : 0;
    return wanted ? *size - words : 0;
}

void dw_track_prepare(struct dw_track *t) {
    unsigned size = FIXED_WORDS;
    t->log.key = place(&size, t->totals && is_keyed(t), CELL_WORDS);
    t->log.newer = place(&size, t->distinct, 1);
    t->log.run = place(&size, t->runs, 1);
    t->log.before = place(&size, t->befores, 1);
    t->log.cells = place(&size, true, CELL_WORDS * mask_count(t->columns));
    t->log.size = size;
    t->log.per_page = DW_PAGE_WORDS / size;
    t->log.first = t->log.next = 1;
    t->log.calm_until = INT64_MIN;
}

void dw_track_free(struct dw_track *t) {
    free(t->log.pages.items);
}

struct dw_cell dw_track_key(const struct dw_store *s, const struct dw_track *t,
                            struct dw_cell slice, const struct dw_cell *env) {
    if (!is_keyed(t))
        return dw_cell_long(t->number); /* It also sets the track's tuples apart in the table. */
    struct dw_cell parts[DW_ENV_SIZE + 1];
    parts[0] = slice;
    return dw_cell_join(s->secret, DW_DOMAIN_TRACK + t->number, parts,
                        t->sliced + dw_mask_gather(t->keys, env, parts + t->sliced));
}

static struct dw_slot *find_in_table(struct dw_store *s, struct dw_cell key) {
    struct dw_slot *slot = dw_slot_find(&s->slots, &s->pages, key, s->now);
    if (slot || !s->trial.running)
        return slot;
    return dw_slot_find(&s->trial.slots, &s->trial.pages, key, s->now);
}

static struct dw_slot *claim_in_table(struct dw_store *s, struct dw_cell key) {
    if (!s->trial.running)
        return dw_slot_claim(&s->slots, &s->pages, key, s->now);
    struct dw_slot *slot = dw_slot_find(&s->slots, &s->pages, key, s->now);
    if (!slot)
        return dw_slot_claim(&s->trial.slots, &s->trial.pages, key, s->now);
    AMEND(s, *slot);
    return slot;
}

static struct dw_slot *find_slot(struct dw_store *s, struct dw_track *t, struct dw_cell key) {
    if (is_keyed(t))
        return find_in_table(s, key);
    return t->only.key.high && t->only.until >= s->now ? &t->only : NULL;
}

static struct dw_slot *claim_slot(struct dw_store *s, struct dw_track *t, struct dw_cell key) {
    if (is_keyed(t))
        return claim_in_table(s, key);
    AMEND(s, t->only);
    if (!find_slot(s, t, key))
        t->only = (struct dw_slot){ .key = key };
    return &t->only;
}

static int64_t kept_until(const struct dw_track *t, int64_t time) {
    __int128 until = time + t->retention;
    return until > INT64_MAX ? INT64_MAX : (int64_t)until;
}

static bool is_kept(const struct dw_track *t, uint64_t number) {
    return number >= t->log.first && number < t->log.next;
}

static uint64_t *words_of(struct dw_store *s, const struct dw_track *t, uint64_t number) {
    uint64_t offset = number - 1 - t->log.base;
    uint64_t *page = dw_pages_at(&s->pages, t->log.pages.items[offset / t->log.per_page]);
    return page + offset % t->log.per_page * t->log.size;
}

static struct dw_cell cell_at(const uint64_t *words) {
    return (struct dw_cell){ words[0], words[1] };
}

static __int128 sum_of(const struct dw_slot *slot) {
    return (__int128)((unsigned __int128)slot->log.sum_high << 64 | slot->log.sum_low);
}

/* Adds an entry to its key's totals, or with a `sign` of -1 takes it out. */
static void tally(const struct dw_track *t, struct dw_slot *slot, const uint64_t *words, int sign) {
    if (!t->totals || (slot->log.floor && (int64_t)words[WORD_AT] < slot->log.floor))
        return;
    slot->log.count += sign;
    if (!t->summed)
        return;
    struct dw_cell amount =
        cell_at(words + t->log.cells + CELL_WORDS * mask_count(t->columns & (t->summed - 1)));
    if (amount.high != DW_CELL_LONG)
        return;
    unsigned __int128 sum =
        (unsigned __int128)(sum_of(slot) + (__int128)sign * (int64_t)amount.low);
    slot->log.sum_low = (uint64_t)sum;
    slot->log.sum_high = (uint64_t)(sum >> 64);
}

static void release_spent_pages(struct dw_store *s, struct dw_track *t) {
    struct dw_page_list *list = &t->log.pages;
    if (s->trial.running)
        return;
    while (t->log.first - 1 - t->log.base >= (t->log.released + 1) * t->log.per_page)
        dw_pages_release(&s->pages, list->items[t->log.released++]);
    if (t->log.released * 2 <= list->count)
        return;
    list->count -= t->log.released;
    memmove(list->items, list->items + t->log.released, list->count * sizeof *list->items);
    t->log.base += t->log.released * t->log.per_page;
    t->log.released = 0;
}

static int64_t entry_until(struct dw_store *s, const struct dw_track *t, uint64_t number) {
    return kept_until(t, (int64_t)words_of(s, t, number)[WORD_TIME]);
}

static bool is_superseded(const struct dw_track *t, const uint64_t *words) {
    return t->distinct && words[t->log.newer] == SUPERSEDED;
}

/* A retracted entry stays in its chain, with its timepoint's bits inverted. */
static bool is_retracted(const uint64_t *words) {
    return (int64_t)words[WORD_AT] < 0;
}

static void drop_oldest(struct dw_store *s, struct dw_track *t) {
    const uint64_t *words = words_of(s, t, t->log.first++);
    if (!t->totals || is_superseded(t, words) || is_retracted(words))
        return;
    if (t->log.key && is_kept(t, t->log.first + PREFETCH_AHEAD))
        dw_slot_prefetch(&s->slots, &s->pages,
                         cell_at(words_of(s, t, t->log.first + PREFETCH_AHEAD) + t->log.key));
    struct dw_slot *slot = find_slot(s, t, t->log.key ? cell_at(words + t->log.key) : t->only.key);
    if (!slot)
        return;
    AMEND(s, *slot);
    tally(t, slot, words, -1);
}

/* A slot lapses with its key's newest entry, so a log that has expired whole needs no accounting.
 */
static void expire(struct dw_store *s, struct dw_track *t) {
    if (s->now <= t->log.calm_until || t->log.first == t->log.next)
        return;
    AMEND(s, t->log.first);
    AMEND(s, t->log.calm_until);
    if (entry_until(s, t, t->log.next - 1) < s->now)
        t->log.first = t->log.next;
    while (t->log.first < t->log.next &&
           (t->log.calm_until = entry_until(s, t, t->log.first)) < s->now)
        drop_oldest(s, t);
    release_spent_pages(s, t);
}

void dw_track_expire(struct dw_store *s, struct dw_track *t) {
    expire(s, t);
}

/* Finds the entry that the new one, number `next`, makes needless. */
static void take_place_of_twin(struct dw_store *s, const struct dw_track *t, int64_t until,
                               const struct dw_cell *env, struct dw_footprint *f) {
    struct dw_cell parts[DW_ENV_SIZE + 1];
    parts[0] = f->key;
    f->log.tuple = dw_cell_join(s->secret, DW_DOMAIN_TUPLE, parts,
                                1 + dw_mask_gather(t->columns, env, parts + 1));
    struct dw_slot *slot = claim_in_table(s, f->log.tuple);
    f->log.twin = slot->log.newest;
    slot->log.newest = t->log.next;
    slot->until = until;
}

/* A total is never searched entry by entry, so its chain is left as it is. */
static void supersede(struct dw_store *s, const struct dw_track *t, struct dw_slot *slot,
                      uint64_t number) {
    uint64_t *words = words_of(s, t, number);
    if (!t->totals) {
        uint64_t older = words[WORD_OLDER], newer = words[t->log.newer];
        if (is_kept(t, newer))
            set_word(s, &words_of(s, t, newer)[WORD_OLDER], older);
        else
            slot->log.newest = older;
        if (is_kept(t, older))
            set_word(s, &words_of(s, t, older)[t->log.newer], newer);
    }
    set_word(s, &words[t->log.newer], SUPERSEDED);
    tally(t, slot, words, -1);
}

static uint64_t *append(struct dw_store *s, struct dw_track *t) {
    if (t->log.next - 1 - t->log.base == t->log.pages.count * t->log.per_page) {
        AMEND(s, t->log.pages.count);
        dw_page_list_add(&t->log.pages, s->trial.running ? dw_trial_take_page(&s->trial, &s->pages)
                                                         : dw_pages_take(&s->pages));
    }
    AMEND(s, t->log.next);
    uint64_t *words = words_of(s, t, t->log.next++);
    amend(s, words, t->log.size * sizeof *words);
    return words;
}

static void add_to_log(struct dw_store *s, struct dw_track *t, struct dw_cell key,
                       struct dw_moment m, const struct dw_cell *env, struct dw_footprint *f) {
    expire(s, t);
    /* A trial may have retracted the newer of the two. */
    if (t->brief && t->log.next - t->log.first == 2 && !s->trial.running) {
        t->log.first++;
        release_spent_pages(s, t);
    }
    int64_t until = kept_until(t, m.time);
    f->log.number = t->log.next;
    f->log.twin = 0;
    if (t->distinct)
        take_place_of_twin(s, t, until, env, f);
    struct dw_slot *slot = claim_slot(s, t, key);
    if (is_kept(t, f->log.twin))
        supersede(s, t, slot, f->log.twin);

    uint64_t *older = is_kept(t, slot->log.newest) ? words_of(s, t, slot->log.newest) : NULL;
    uint64_t number = t->log.next, *words = append(s, t);
    words[WORD_TIME] = (uint64_t)m.time;
    words[WORD_AT] = (uint64_t)m.at;
    words[WORD_OLDER] = slot->log.newest;
    if (t->log.key)
        memcpy(words + t->log.key, &key, sizeof key);
    if (t->distinct && !t->totals && older)
        set_word(s, &older[t->log.newer], number);
    if (t->runs)
        words[t->log.run] =
            older && (int64_t)older[WORD_AT] == m.before ? older[t->log.run] : (uint64_t)m.before;
    if (t->befores)
        words[t->log.before] = (uint64_t)m.before;
    dw_mask_gather(t->columns, env, (struct dw_cell *)(words + t->log.cells));

    slot->until = until;
    slot->log.newest = number;
    tally(t, slot, words, 1);
}

void dw_track_add(struct dw_store *s, struct dw_track *t, struct dw_cell key, struct dw_moment m,
                  const struct dw_cell *env, struct dw_footprint *out) {
    out->track = t;
    out->key = key;
    if (t->logs) {
        add_to_log(s, t, key, m, env, out);
        return;
    }
    /* A new slot's zeros say that the piece held at timepoint 0, so timepoints are kept plus 1. */
    struct dw_slot *slot = claim_slot(s, t, key);
    out->replaced.at = slot->latest.at;
    out->replaced.time = slot->latest.time;
    if (!slot->latest.at || slot->latest.at - 1 != m.before)
        slot->latest.run = m.before;
    slot->latest.at = m.at + 1;
    slot->latest.time = m.time;
    slot->until = kept_until(t, m.time);
}

/* Undoes `supersede`, for the twin of entry `newer`. */
static void revive(struct dw_store *s, const struct dw_track *t, struct dw_slot *slot,
                   uint64_t twin, uint64_t newer) {
    uint64_t *words = words_of(s, t, twin), older;
    if (!t->totals) {
        while ((older = words_of(s, t, newer)[WORD_OLDER]) > twin && older < newer)
            newer = older;
        set_word(s, &words_of(s, t, newer)[WORD_OLDER], twin);
        set_word(s, &words[WORD_OLDER], older);
        if (is_kept(t, older))
            set_word(s, &words_of(s, t, older)[t->log.newer], twin);
    }
    set_word(s, &words[t->log.newer], newer);
    tally(t, slot, words, 1);
}

static void retract_from_log(struct dw_store *s, const struct dw_footprint *f,
                             struct dw_slot *slot) {
    const struct dw_track *t = f->track;
    uint64_t *words = is_kept(t, f->log.number) ? words_of(s, t, f->log.number) : NULL;
    if (!words || is_superseded(t, words) || is_retracted(words))
        return;
    tally(t, slot, words, -1);
    set_word(s, &words[WORD_AT], ~words[WORD_AT]);
    if (is_kept(t, f->log.twin))
        revive(s, t, slot, f->log.twin, f->log.number);
    if (t->distinct)
        claim_in_table(s, f->log.tuple)->log.newest = f->log.twin;
}

void dw_track_retract(struct dw_store *s, const struct dw_footprint *f, int64_t at) {
    struct dw_slot *slot = f->track->runs ? NULL : find_slot(s, f->track, f->key);
    if (!slot)
        return;
    AMEND(s, *slot);
    if (f->track->logs) {
        retract_from_log(s, f, slot);
    } else if (slot->latest.at == at + 1) {
        slot->latest.at = f->replaced.at;
        slot->latest.time = f->replaced.time;
    }
}

/* Passes over retracted entries, to older ones. */
static bool read_entry(struct dw_store *s, const struct dw_track *t, uint64_t number,
                       struct dw_entry *out) {
    const uint64_t *words;
    for (;; number = words[WORD_OLDER]) {
        if (!is_kept(t, number))
            return false;
        words = words_of(s, t, number);
        if (!is_retracted(words))
            break;
    }
    int64_t at = (int64_t)words[WORD_AT];
    *out = (struct dw_entry){
        .moment = { at, (int64_t)words[WORD_TIME],
                    t->befores ? (int64_t)words[t->log.before] : at - 1 },
        .run = t->runs ? (int64_t)words[t->log.run] : DW_NO_MOMENT,
        .number = number,
        .older = words[WORD_OLDER],
        .cells = (const struct dw_cell *)(words + t->log.cells),
    };
    return true;
}

bool dw_track_older(struct dw_store *s, struct dw_track *t, struct dw_entry *entry) {
    return entry->older < entry->number && read_entry(s, t, entry->older, entry);
}

bool dw_track_find(struct dw_store *s, struct dw_track *t, struct dw_cell key, int64_t at_most,
                   struct dw_bookmark *mark, struct dw_entry *out) {
    const struct dw_slot *slot = find_slot(s, t, key);
    if (!slot)
        return false;
    if (!t->logs) {
        *out = (struct dw_entry){
            .moment = { slot->latest.at - 1, slot->latest.time, DW_NO_MOMENT },
            .run = slot->latest.run,
        };
        return slot->latest.at != 0;
    }
    expire(s, t);
    bool resumes = mark->log_end == t->log.next && mark->epoch == s->trial.epoch &&
                   at_most <= mark->at_most && dw_cell_eq(mark->key, key);
    bool found = read_entry(s, t, resumes ? mark->number : slot->log.newest, out);
    while (found && out->moment.at > at_most)
        found = dw_track_older(s, t, out);
    *mark =
        (struct dw_bookmark){ key, at_most, found ? out->number : 0, t->log.next, s->trial.epoch };
    return found;
}

void dw_track_bind(const struct dw_track *t, const struct dw_entry *entry, struct dw_cell *env) {
    const struct dw_cell *cell = entry->cells;
    for (dw_mask rest = t->columns; rest;)
        env[dw_mask_pop(&rest)] = *cell++;
}

__int128 dw_track_total(struct dw_store *s, struct dw_track *t, struct dw_cell key, int64_t floor) {
    expire(s, t);
    struct dw_slot *slot = find_slot(s, t, key);
    if (!slot)
        return 0;
    /* A floor moves up to a recent event, so the entries that are counted again here are new. */
    if (floor != slot->log.floor) {
        AMEND(s, *slot);
        slot->log.floor = floor;
        slot->log.count = 0;
        slot->log.sum_low = slot->log.sum_high = 0;
        struct dw_entry e;
        for (bool more = read_entry(s, t, slot->log.newest, &e); more && e.moment.at >= floor;
             more = dw_track_older(s, t, &e))
            if (!is_superseded(t, words_of(s, t, e.number)))
                tally(t, slot, words_of(s, t, e.number), 1);
    }
    return t->summed ? sum_of(slot) : slot->log.count;
}

/* Everything that gives the stored bytes their meaning. */
static uint64_t layout_of(const struct dw_track *t) {
    const dw_mask parts[] = {
        t->keys,   t->columns, t->summed,  (dw_mask)t->retention,
        t->sliced, t->logs,    t->brief,   t->distinct,
        t->totals, t->runs,    t->befores,
    };
    return siphash((struct sip128){ 0 }, parts, sizeof parts).low;
}

void dw_track_save(const struct dw_track *t, struct buf *out) {
    const struct dw_page_list *list = &t->log.pages;
    uint64_t base = t->log.base + t->log.released * t->log.per_page;
    wire_put_u64(out, layout_of(t));
    wire_put_slice(out, (struct slice){ (const char *)&t->only, sizeof t->only });
    wire_put_u64(out, base);
    wire_put_u64(out, t->log.first - 1 - base);
    wire_put_u64(out, t->log.next - t->log.first);
    dw_page_list_save(list->count ? list->items + t->log.released : NULL,
                      list->count - t->log.released, out);
}

void dw_track_restore(struct dw_track *t, const struct dw_pages *p, struct wire *in) {
    bool alike = wire_u64(in, UINT64_MAX) == layout_of(t);
    struct slice only = wire_slice(in, sizeof t->only);
    memcpy(&t->only, only.ptr, only.len);
    t->log.base = wire_u64(in, INT64_MAX / 2);
    t->log.first = t->log.base + 1 + wire_u64(in, t->log.per_page);
    t->log.next = t->log.first + wire_u64(in, INT64_MAX / 2);
    dw_page_list_restore(&t->log.pages, p, in);
    in->bad |= !alike || t->log.next - 1 - t->log.base > t->log.pages.count * t->log.per_page;
}
