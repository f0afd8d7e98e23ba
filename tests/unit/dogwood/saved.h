/* saved.h: an engine's state, as a file would hold it. */
#pragma once

#include "fixture.h"

struct saved {
    struct buf head;
    char *pages;
    size_t count, reads;
    bool unreadable;
};

struct saved saved_from(struct dw_engine *engine);
void saved_free(struct saved *s); /* Fits SCOPED. */
dw_page_reader read_page;         /* Its context is a struct saved. */

/* Replaces the engine with a new one that has only its saved state, which replaces *old. */
void restart(struct loaded *l, struct saved *old);
