/* slots.h: what the history knows about each key, in a hash table that grows a page at a time, so
 * that no event pays for rehashing all of it. A slot is never removed on its own: it lapses, and is
 * dropped when its page next fills. */
#pragma once

#include "dogwood/temporal/cell.h"
#include "dogwood/temporal/pages.h"

/* One cache line. All but the first two members are the caller's. */
struct dw_slot {
    struct dw_cell key;
    int64_t until; /* It lapses after this time. */
    union {
        struct {
            int64_t at, time, run;
        } latest;
        struct {
            uint64_t newest;
            int64_t floor, count;
            uint64_t sum_low, sum_high;
        } log;
    };
};

/* Zeroed memory is empty. */
struct dw_slots {
    struct dw_page_list directory; /* By a key's low bits. Its length is a power of two. */
    struct dw_bucket *buckets;     /* By page number. */
    size_t bucket_cap;
    uint8_t *tag_memory; /* The scratch page that the next bucket takes its tags from. */
    size_t tagged;
};

/* Null if the key has no slot, or it has lapsed. The address holds until the next claim. */
struct dw_slot *dw_slot_find(struct dw_slots *t, struct dw_pages *p, struct dw_cell key,
                             int64_t now);

/* The key's slot, which is zeroed if it was missing or had lapsed. The caller sets `until`. */
struct dw_slot *dw_slot_claim(struct dw_slots *t, struct dw_pages *p, struct dw_cell key,
                              int64_t now);

/* Starts bringing the key's slot into the processor's cache. */
void dw_slot_prefetch(const struct dw_slots *t, const struct dw_pages *p, struct dw_cell key);

void dw_slots_save(const struct dw_slots *t, struct buf *out);
void dw_slots_restore(struct dw_slots *t, const struct dw_pages *p, struct wire *in);
void dw_slots_free(struct dw_slots *t);
