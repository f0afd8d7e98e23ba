/* trial.h: what it takes to undo a run of changes to the history. During a trial the table of slots
 * keeps its shape and no page is released, so every address holds, and undoing is writing the old
 * bytes back. Zeroed memory is a trial that has not begun. */
#pragma once

#include "dogwood/temporal/slots.h"

struct dw_trial {
    bool running;
    uint64_t epoch; /* Changes as each trial begins and ends. */
    struct buf journal;
    struct dw_page_list taken;
    size_t page_count; /* When it began. */

    /* For the keys that the real table lacks. */
    struct dw_slots slots;
    struct dw_pages pages;
};

void dw_trial_begin(struct dw_trial *t, const struct dw_pages *real);
void dw_trial_undo(struct dw_trial *t, struct dw_pages *real);
void dw_trial_free(struct dw_trial *t);

/* Call it before changing these bytes. */
void dw_trial_remember(struct dw_trial *t, void *address, size_t size);

uint32_t dw_trial_take_page(struct dw_trial *t, struct dw_pages *real);
