#include "dogwood/temporal/trial.h"

/* In the journal, it follows the bytes that it describes. */
struct extent {
    void *address;
    size_t size;
};

void dw_trial_begin(struct dw_trial *t, const struct dw_pages *real) {
    t->running = true;
    t->epoch++;
    t->page_count = real->count;
}

void dw_trial_remember(struct dw_trial *t, void *address, size_t size) {
    struct extent extent = { address, size };
    buf_add(&t->journal, (struct slice){ address, size });
    buf_add(&t->journal, (struct slice){ (const char *)&extent, sizeof extent });
}

uint32_t dw_trial_take_page(struct dw_trial *t, struct dw_pages *real) {
    uint32_t page = dw_pages_take(real);
    dw_page_list_add(&t->taken, page);
    return page;
}

void dw_trial_undo(struct dw_trial *t, struct dw_pages *real) {
    for (size_t end = t->journal.len; end;) {
        struct extent extent;
        memcpy(&extent, t->journal.ptr + end - sizeof extent, sizeof extent);
        end -= sizeof extent + extent.size;
        memcpy(extent.address, t->journal.ptr + end, extent.size);
    }
    buf_truncate(&t->journal, 0);
    while (t->taken.count)
        dw_pages_put_back(real, t->taken.items[--t->taken.count], t->page_count);
    dw_slots_free(&t->slots);
    dw_pages_free(&t->pages);
    t->slots = (struct dw_slots){ 0 };
    t->pages = (struct dw_pages){ 0 };
    t->running = false;
    t->epoch++;
}

void dw_trial_free(struct dw_trial *t) {
    buf_free(&t->journal);
    free(t->taken.items);
}
