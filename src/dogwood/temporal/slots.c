/* Extendible hashing: a directory picks a page by the key's low bits, and a full page splits on the
 * next bit. Within a page, linear probing starts from the key's high bits.
 *
 * A million keys do not fit the processor's cache, but a byte for each does. Probing reads those
 * bytes, so only a key that is present costs a trip to memory. */
#include "dogwood/temporal/slots.h"

#include "base/err.h"

enum {
    SLOTS = DW_PAGE_BYTES / sizeof(struct dw_slot),
    FULL = SLOTS * 3 / 4,
    DEPTH_MAX = 28,
};

_Static_assert(sizeof(struct dw_slot) == 64, "a slot is one cache line");

struct dw_bucket {
    uint8_t
        *tags; /* 0 for an empty slot. Null, with `used` 0, until the page is first looked at. */
    uint8_t depth; /* How many low bits its keys share. */
    uint8_t used;
};

static uint32_t page_of(const struct dw_slots *t, struct dw_cell key) {
    return t->directory.items[key.low & (t->directory.count - 1)];
}

static size_t home_of(struct dw_cell key) {
    return (key.low >> 48) % SLOTS;
}

static uint8_t tag_of(struct dw_cell key) {
    uint8_t tag = (uint8_t)(key.low >> 56);
    return tag ? tag : 1;
}

static void make_tags(struct dw_slots *t, struct dw_pages *p, struct dw_bucket *bucket,
                      const struct dw_slot *slots) {
    size_t nth = t->tagged++ % (DW_PAGE_BYTES / SLOTS);
    if (nth == 0)
        t->tag_memory = dw_pages_scratch(p);
    bucket->tags = t->tag_memory + nth * SLOTS;
    for (size_t i = 0; i < SLOTS && bucket->used < FULL; i++)
        if (slots[i].key.high) {
            bucket->tags[i] = tag_of(slots[i].key);
            bucket->used++;
        }
}

static struct dw_slot *open_bucket(struct dw_slots *t, struct dw_pages *p, uint32_t page) {
    struct dw_slot *slots = dw_pages_at(p, page);
    if (!t->buckets[page].tags)
        make_tags(t, p, &t->buckets[page], slots);
    return slots;
}

static void prefetch_home(const struct dw_slot *slots, size_t home) {
    for (size_t i = 0; i < 3; i++)
        __builtin_prefetch(&slots[(home + i) % SLOTS]);
}

/* Where the key is, or the empty place where it belongs. */
static size_t probe(const uint8_t *tags, const struct dw_slot *slots, struct dw_cell key) {
    size_t at = home_of(key);
    prefetch_home(slots, at);
    while (tags[at] && (tags[at] != tag_of(key) || !dw_cell_eq(slots[at].key, key)))
        at = (at + 1) % SLOTS;
    return at;
}

struct dw_slot *dw_slot_find(struct dw_slots *t, struct dw_pages *p, struct dw_cell key,
                             int64_t now) {
    if (t->directory.count == 0)
        return NULL;
    uint32_t page = page_of(t, key);
    struct dw_slot *slots = open_bucket(t, p, page);
    size_t at = probe(t->buckets[page].tags, slots, key);
    return t->buckets[page].tags[at] && slots[at].until >= now ? &slots[at] : NULL;
}

void dw_slot_prefetch(const struct dw_slots *t, const struct dw_pages *p, struct dw_cell key) {
    if (t->directory.count == 0)
        return;
    uint32_t page = page_of(t, key);
    const struct dw_slot *slots = p->resident[page];
    if (!t->buckets[page].tags)
        return;
    __builtin_prefetch(&t->buckets[page].tags[home_of(key)]);
    prefetch_home(slots, home_of(key));
}

static uint32_t add_bucket(struct dw_slots *t, struct dw_pages *p, unsigned depth) {
    uint32_t page = dw_pages_take(p);
    t->buckets = xgrow(t->buckets, page, &t->bucket_cap, sizeof *t->buckets);
    t->buckets[page] = (struct dw_bucket){ .depth = (uint8_t)depth };
    open_bucket(t, p, page);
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

/* For a key that is absent, and whose page has room. */
static struct dw_slot *insert(struct dw_slots *t, struct dw_pages *p, struct dw_cell key) {
    uint32_t page = page_of(t, key);
    struct dw_slot *slots = dw_pages_at(p, page);
    size_t at = probe(t->buckets[page].tags, slots, key);
    t->buckets[page].tags[at] = tag_of(key);
    t->buckets[page].used++;
    return &slots[at];
}

/* Drops the page's lapsed slots, and splits it if that does not free enough. */
static void make_room(struct dw_slots *t, struct dw_pages *p, struct dw_cell key, int64_t now) {
    uint32_t page = page_of(t, key);
    struct dw_slot *slots = dw_pages_at(p, page), live[SLOTS];
    size_t count = 0;
    for (size_t i = 0; i < SLOTS; i++) {
        live[count] = slots[i];
        count += (t->buckets[page].tags[i] != 0) & (slots[i].until >= now);
    }
    memset(slots, 0, DW_PAGE_BYTES);
    memset(t->buckets[page].tags, 0, SLOTS);
    t->buckets[page].used = 0;
    if (count > FULL * 5 / 8)
        split(t, p, key);
    for (size_t i = 0; i < count; i++)
        *insert(t, p, live[i].key) = live[i];
}

struct dw_slot *dw_slot_claim(struct dw_slots *t, struct dw_pages *p, struct dw_cell key,
                              int64_t now) {
    if (t->directory.count == 0)
        dw_page_list_add(&t->directory, add_bucket(t, p, 0));
    uint32_t page = page_of(t, key);
    struct dw_slot *slots = open_bucket(t, p, page);
    size_t at = probe(t->buckets[page].tags, slots, key);
    struct dw_slot *slot = &slots[at];
    if (!t->buckets[page].tags[at]) {
        while (t->buckets[page_of(t, key)].used == FULL)
            make_room(t, p, key, now);
        slot = insert(t, p, key);
    } else if (slot->until >= now) {
        return slot;
    }
    *slot = (struct dw_slot){ .key = key };
    return slot;
}

void dw_slots_save(const struct dw_slots *t, struct buf *out) {
    dw_page_list_save(t->directory.items, t->directory.count, out);
    for (size_t i = 0; i < t->directory.count; i++)
        wire_put_u64(out, t->buckets[t->directory.items[i]].depth);
}

void dw_slots_restore(struct dw_slots *t, const struct dw_pages *p, struct wire *in) {
    dw_page_list_restore(&t->directory, p, in);
    size_t count = t->directory.count;
    t->bucket_cap = p->count;
    t->buckets = xcalloc(p->count, sizeof *t->buckets);
    for (size_t i = 0; i < count; i++)
        t->buckets[t->directory.items[i]].depth = (uint8_t)wire_u64(in, __builtin_ctzll(count));
    in->bad |= (count & (count - 1)) != 0;
}

void dw_slots_free(struct dw_slots *t) {
    free(t->directory.items);
    free(t->buckets);
}
