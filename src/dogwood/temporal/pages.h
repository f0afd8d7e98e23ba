/* pages.h: the memory in which the history lives. Pages refer to each other by number, never by
 * address, so they can be saved as they are and read back one at a time. */
#pragma once

#include "base/wire.h"
#include "dogwood/engine.h"

enum { DW_PAGE_WORDS = DW_PAGE_BYTES / sizeof(uint64_t) };

/* A list of page numbers. Zeroed memory is empty. */
struct dw_page_list {
    uint32_t *items;
    size_t count, cap;
};

/* Zeroed memory holds no page. */
struct dw_pages {
    void **resident; /* By number. Null if the page is unused, or is still with `read`. */
    size_t count, cap;
    struct dw_page_list unused;
    void **chunks; /* The allocations. */
    size_t chunk_count, chunk_cap;
    void *spare; /* Memory for a page, which begins with the address of more. */
    dw_page_reader *read;
    void *context;
    bool lost; /* A page could not be read, and zeros stand in its place. */
};

uint32_t dw_pages_take(struct dw_pages *p); /* Zeroed. */
void dw_pages_release(struct dw_pages *p, uint32_t page);
void dw_pages_free(struct dw_pages *p);

/* Undoes the latest take. There were `count` pages before the first take that is being undone. */
void dw_pages_put_back(struct dw_pages *p, uint32_t page, size_t count);

/* A zeroed page that has no number, is not saved, and lasts until dw_pages_free. */
void *dw_pages_scratch(struct dw_pages *p);

void *dw_pages_fetch(struct dw_pages *p, uint32_t page);

/* The address holds until the page is released. */
static inline void *dw_pages_at(struct dw_pages *p, uint32_t page) {
    return p->resident[page] ? p->resident[page] : dw_pages_fetch(p, page);
}

MUST_USE bool dw_pages_copy(struct dw_pages *p, size_t page, void *out);

void dw_pages_save(const struct dw_pages *p, struct buf *out);
void dw_pages_restore(struct dw_pages *p, struct wire *in);

void dw_page_list_add(struct dw_page_list *list, uint32_t page);
void dw_page_list_save(const uint32_t *items, size_t count, struct buf *out);
void dw_page_list_restore(struct dw_page_list *list, const struct dw_pages *p, struct wire *in);
