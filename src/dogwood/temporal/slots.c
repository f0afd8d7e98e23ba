/* Extendible hashing: a directory picks a page by the key's low bits, and a full page splits on the
 * next bit. Within a page, linear probing starts from the key's high bits. */
#include "dogwood/temporal/slots.h"

#include "base/err.h"

enum {
    SLOTS = DW_PAGE_BYTES / sizeof(struct dw_slot),
    FULL = SLOTS * 5 / 8,
    DEPTH_MAX = 28,
};

_Static_assert(sizeof(struct dw_slot) == 64, "a slot is one cache line");

struct dw_bucket {
    uint8_t depth; /* How many low bits its keys share. */
    uint8_t used;
};

static uint32_t page_of(const struct dw_slots *t, struct dw_cell key) {
    return t->directory.items[key.low & (t->directory.count - 1)];
}

static size_t home_of(struct dw_cell key) {
    return (key.low >> 48) % SLOTS;
}

/* The key's slot, or the empty one where it belongs. A sound page always has one of the two. */
static struct dw_slot *probe(struct dw_slot *slots, struct dw_cell key) {
    size_t at = home_of(key);
    for (size_t tries = 1; tries < SLOTS && slots[at].key.high && !dw_cell_eq(slots[at].key, key);
         tries++)
        at = (at + 1) % SLOTS;
    return &slots[at];
}

struct dw_slot *dw_slot_find(struct dw_slots *t, struct dw_pages *p, struct dw_cell key,
                             int64_t now) {
    if (t->directory.count == 0)
        return NULL;
    struct dw_slot *slot = probe(dw_pages_at(p, page_of(t, key)), key);
    return dw_cell_eq(slot->key, key) && slot->until >= now ? slot : NULL;
}

void dw_slot_prefetch(const struct dw_slots *t, const struct dw_pages *p, struct dw_cell key) {
    const struct dw_slot *slots = t->directory.count ? p->resident[page_of(t, key)] : NULL;
    if (slots)
        __builtin_prefetch(&slots[home_of(key)]);
}

static uint32_t add_bucket(struct dw_slots *t, struct dw_pages *p, unsigned depth) {
    uint32_t page = dw_pages_take(p);
    t->buckets = xgrow(t->buckets, page, &t->bucket_cap, sizeof *t->buckets);
    t->buckets[page] = (struct dw_bucket){ (uint8_t)depth, 0 };
    return page;
}

/* Sends half of the keys of `key`'s page to a new one. */
static void split(struct dw_slots *t, struct dw_pages *p, struct dw_cell key) {
    uint32_t page = page_of(t, key);
    unsigned depth = t->buckets[page].depth++;
    size_t bit = (size_t)1 << depth;
    if (depth == DEPTH_MAX)
        die("out of memory");
    if (bit == t->directory.count)
        for (size_t i = 0; i < bit; i++)
            dw_page_list_add(&t->directory, t->directory.items[i]);
    uint32_t sibling = add_bucket(t, p, depth + 1);
    for (size_t i = (key.low & (bit - 1)) | bit; i < t->directory.count; i += 2 * bit)
        t->directory.items[i] = sibling;
}

/* Drops the page's lapsed slots, and splits it if that does not free enough. */
static void make_room(struct dw_slots *t, struct dw_pages *p, struct dw_cell key, int64_t now) {
    uint32_t page = page_of(t, key);
    struct dw_slot *slots = dw_pages_at(p, page), live[SLOTS];
    size_t count = 0;
    for (size_t i = 0; i < SLOTS; i++)
        if (slots[i].key.high && slots[i].until >= now)
            live[count++] = slots[i];
    memset(slots, 0, DW_PAGE_BYTES);
    t->buckets[page].used = 0;
    if (count > FULL * 3 / 4)
        split(t, p, key);
    for (size_t i = 0; i < count; i++) {
        page = page_of(t, live[i].key);
        *probe(dw_pages_at(p, page), live[i].key) = live[i];
        t->buckets[page].used++;
    }
}

struct dw_slot *dw_slot_claim(struct dw_slots *t, struct dw_pages *p, struct dw_cell key,
                              int64_t now) {
    if (t->directory.count == 0)
        dw_page_list_add(&t->directory, add_bucket(t, p, 0));
    for (;; make_room(t, p, key, now)) {
        uint32_t page = page_of(t, key);
        struct dw_slot *slot = probe(dw_pages_at(p, page), key);
        bool known = dw_cell_eq(slot->key, key);
        if (!known && t->buckets[page].used >= FULL)
            continue;
        t->buckets[page].used += !known;
        if (!known || slot->until < now)
            *slot = (struct dw_slot){ .key = key };
        return slot;
    }
}

void dw_slots_save(const struct dw_slots *t, struct buf *out) {
    dw_page_list_save(t->directory.items, t->directory.count, out);
    for (size_t i = 0; i < t->directory.count; i++) {
        wire_put_u64(out, t->buckets[t->directory.items[i]].depth);
        wire_put_u64(out, t->buckets[t->directory.items[i]].used);
    }
}

void dw_slots_restore(struct dw_slots *t, const struct dw_pages *p, struct wire *in) {
    dw_page_list_restore(&t->directory, p, in);
    size_t count = t->directory.count;
    t->bucket_cap = p->count;
    t->buckets = xcalloc(p->count, sizeof *t->buckets);
    for (size_t i = 0; i < count; i++) {
        struct dw_bucket *bucket = &t->buckets[t->directory.items[i]];
        bucket->depth = (uint8_t)wire_u64(in, (uint64_t)__builtin_ctzll(count));
        bucket->used = (uint8_t)wire_u64(in, FULL);
    }
    in->bad |= (count & (count - 1)) != 0;
}

void dw_slots_free(struct dw_slots *t) {
    free(t->directory.items);
    free(t->buckets);
}
