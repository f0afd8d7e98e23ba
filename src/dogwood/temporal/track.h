/* track.h: the moments at which one piece of a formula held, found as the events arrived. A track
 * is indexed by the variables that are known when it is asked (its keys), and gives values for
 * others (its columns). It keeps no more than the operator that reads it needs. */
#pragma once

#include "dogwood/temporal/trial.h"

/* A set of variables. Bits below 64 are a block's own; steps.h says what the rest are. */
typedef unsigned __int128 dw_mask;
enum { DW_ENV_SIZE = 128, DW_NO_MOMENT = -1 };

static inline dw_mask dw_bit(unsigned variable) {
    return (dw_mask)1 << variable;
}

/* Takes the lowest variable out of a set that is not empty. */
static inline unsigned dw_mask_pop(dw_mask *set) {
    uint64_t low = (uint64_t)*set;
    unsigned lowest = low ? __builtin_ctzll(low) : 64 + __builtin_ctzll((uint64_t)(*set >> 64));
    *set &= *set - 1;
    return lowest;
}

/* Copies out the values of a set of variables, in order, and gives how many. */
static inline size_t dw_mask_gather(dw_mask set, const struct dw_cell *env, struct dw_cell *out) {
    size_t count = 0;
    while (set)
        out[count++] = env[dw_mask_pop(&set)];
    return count;
}

struct dw_moment {
    int64_t at; /* The timepoint. */
    int64_t time;
    int64_t before; /* The previous timepoint of its slice, or DW_NO_MOMENT. */
};

/* What all tracks share. */
struct dw_store {
    struct sip128 secret;
    int64_t now;
    struct dw_pages pages;
    struct dw_slots slots;
    struct dw_trial trial;
};

struct dw_track {
    unsigned number;
    dw_mask keys, columns;
    __int128 retention; /* In ticks. */
    bool sliced;        /* The event schema has keys. */

    /* What is kept. With none of these: each key's latest moment, in its slot. */
    bool logs;     /* Every moment, in a log, each linked to its key's one before. */
    bool brief;    /* ... but only the last two. */
    bool distinct; /* ... but of moments whose columns are equal, only the latest. */
    bool totals;   /* Also how many each key has, and the sum of the column `summed`. */
    bool runs;     /* Also, for each moment, the last one before it at which the piece failed. */
    bool befores;  /* Also each moment's `before`. */
    dw_mask summed;

    struct dw_slot only; /* A track with no keys needs no table. */

    /* The log. Entries are numbered from 1, and those from `first` up to `next` are kept. */
    struct {
        unsigned key, newer, run, before, cells, size; /* Where each part lies, in words. */
        uint64_t per_page, first, next;
        int64_t calm_until; /* Nothing expires before this has passed. */
        uint64_t base;      /* How many entries come before the first page in the list. */
        struct dw_page_list pages;
        size_t released; /* How many at the start of the list are gone. */
    } log;
};

struct dw_entry {
    struct dw_moment moment;
    int64_t run;
    uint64_t number, older; /* In the log; else 0. */
    const struct dw_cell *cells;
};

void dw_track_prepare(struct dw_track *t); /* Once the members above `log` are set. */
void dw_track_free(struct dw_track *t);

/* Undefined if a key variable is. `slice` is ignored unless the track is sliced. */
struct dw_cell dw_track_key(const struct dw_store *s, const struct dw_track *t,
                            struct dw_cell slice, const struct dw_cell *env);

/* What adding one moment did to a track. */
struct dw_footprint {
    struct dw_track *track;
    struct dw_cell key;
    union {
        struct {
            int64_t at, time;
        } replaced; /* The slot's latest moment until then. */
        struct {
            uint64_t number, twin; /* Its own entry, and the one that it superseded or 0. */
            struct dw_cell tuple;
        } log;
    };
};

void dw_track_add(struct dw_store *s, struct dw_track *t, struct dw_cell key, struct dw_moment m,
                  const struct dw_cell *env, struct dw_footprint *out);

/* Takes timepoint `at` out again, unless the track has runs. Only in a trial, before anything is
 * added, and the newest first. */
void dw_track_retract(struct dw_store *s, const struct dw_footprint *f, int64_t at);

/* Drops what has expired, as the track's next use would. */
void dw_track_expire(struct dw_store *s, struct dw_track *t);

/* Where the last search ended, so that a run of searches ever further back is one pass. */
struct dw_bookmark {
    struct dw_cell key;
    int64_t at_most;
    uint64_t number, log_end, epoch;
};

/* The key's newest entry at or before a timepoint; then the one before an entry. */
MUST_USE bool dw_track_find(struct dw_store *s, struct dw_track *t, struct dw_cell key,
                            int64_t at_most, struct dw_bookmark *mark, struct dw_entry *out);
MUST_USE bool dw_track_older(struct dw_store *s, struct dw_track *t, struct dw_entry *entry);

/* Sets each column's variable. */
void dw_track_bind(const struct dw_track *t, const struct dw_entry *entry, struct dw_cell *env);

/* The count, or the sum if a column is summed, of the key's entries from timepoint `floor` on. */
__int128 dw_track_total(struct dw_store *s, struct dw_track *t, struct dw_cell key, int64_t floor);

void dw_track_save(const struct dw_track *t, struct buf *out);
void dw_track_restore(struct dw_track *t, const struct dw_pages *p, struct wire *in);
