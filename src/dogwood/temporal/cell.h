/* cell.h: a value as the history keeps it. Formulas do arithmetic on Longs and only ask whether
 * other values are equal, so every other value is reduced to a digest under a secret random key.
 * All that is stored then has one size, however long the path or command line was. Two unequal
 * values share a cell with a chance of 2^-127, which nobody can steer. */
#pragma once

#include "base/siphash.h"
#include "dogwood/value.h"

/* Zeroed memory is undefined, which equals nothing. */
struct dw_cell {
    uint64_t low, high;
};

enum { DW_CELL_UNDEFINED, DW_CELL_LONG }; /* `high`, unless it is a digest. */

/* What a digest is of. Each of enum dw_kind is a domain too. */
enum { DW_DOMAIN_MEMBER = 32, DW_DOMAIN_SLICE, DW_DOMAIN_TUPLE, DW_DOMAIN_TRACK /* And on. */ };

static inline struct dw_cell dw_cell_long(int64_t n) {
    return (struct dw_cell){ (uint64_t)n, DW_CELL_LONG };
}

static inline bool dw_cell_eq(struct dw_cell a, struct dw_cell b) {
    return a.low == b.low && a.high == b.high && a.high != DW_CELL_UNDEFINED;
}

/* A null value is undefined. */
struct dw_cell dw_cell_of(struct sip128 secret, const struct dw_value *v);

/* One cell for a sequence of them, undefined if any is. */
struct dw_cell dw_cell_join(struct sip128 secret, uint64_t domain, const struct dw_cell *cells,
                            size_t count);

/* An array, element by element. Start from dw_cell_join of no cells. */
struct dw_cell dw_cell_append(struct sip128 secret, struct dw_cell array, struct dw_cell element);
