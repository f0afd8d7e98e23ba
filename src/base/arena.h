/* arena.h: many allocations, freed together. Zeroed memory is an empty arena. */
#pragma once

#include "base/mem.h"
#include "base/slice.h"

struct arena {
    struct arena_block *last;
    size_t total; /* Bytes handed out, for callers that enforce a budget. */
};

NEVER_NULL void *arena_alloc(struct arena *a, size_t count, size_t size); /* Zeroed. */
NEVER_NULL char *arena_str(struct arena *a, struct slice s);              /* NUL-terminated. */
NEVER_NULL char *arena_format(struct arena *a, const char *fmt, ...) PRINTF(2, 3);

/* Returns `items`, moved if need be, with a zeroed element number `count`. The capacity is implied
 * by the count, so an array must be grown by this alone, one element at a time, from empty. */
NEVER_NULL void *arena_grow(struct arena *a, void *items, size_t count, size_t size);

/* Appends a zeroed element to an array grown by arena_grow, and gives its address. */
#define ARENA_PUSH(a, items, count) \
    ((items) = arena_grow(a, (void *)(items), count, sizeof *(items)), &(items)[(count)++])

void arena_reset(struct arena *a); /* Forgets every allocation, but keeps a block for reuse. */
void arena_free(struct arena *a);  /* Leaves it empty. Fits SCOPED. */

static inline struct slice arena_copy(struct arena *a, struct slice s) {
    return (struct slice){ arena_str(a, s), s.len };
}
