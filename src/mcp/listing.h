/* listing.h: puts the pages of a server's tools/list together. Performs no I/O. */
#pragma once

#include "base/arena.h"
#include "mcp/frame.h"
#include "policy/catalogue.h"

enum { LISTINGS_MAX = 4, LISTING_PAGES_MAX = 256 };

struct listing {
    struct arena arena;
    struct tool *tools;
    size_t tool_count, pages, shapes_left;
    const char *cursor; /* That leads to its next page. Null if this place is free. */
};

/* The lists that are unfinished. The oldest makes way for a new one. Start with zeroes. */
struct listings {
    struct listing items[LISTINGS_MAX];
    size_t next;
};

void listings_free(struct listings *l);

struct page {
    struct arena arena; /* Free it when the catalogue has been sent. */
    struct catalogue catalogue;
    size_t first; /* Where this page's tools begin in the catalogue. */
};

/* `cursor` is the request's, or null. The catalogue is complete only if this page ends a chain that
 * began with no cursor. It lasts until the next call. `e` completes "the list of tools ...". */
MUST_USE bool listings_add(struct listings *l, const char *cursor, json_t *result, struct page *out,
                           struct err *e);
