/* search.h: runs planned steps. A step that can hold in several ways tries the rest of the list for
 * each, and the search ends at the first success. */
#pragma once

#include "dogwood/temporal/receipt.h"
#include "dogwood/temporal/steps.h"

enum { DW_RECENT_STRINGS = 4 };

struct dw_search {
    struct dw_store *store;
    bool ordered;
    const struct dw_event *event;        /* The newest. */
    const struct dw_declaration *action; /* Its own, or null. */
    struct dw_moment now;
    struct dw_cell slice; /* The part of the history that may be seen. */
    bool keys_agree;      /* The newest event logged that slice's keys. */
    bool now_in_slice;    /* And it is of a declared action and kind. */
    bool looked_back;     /* Set whenever a track is read. */
    struct dw_overlooked overlooked;
    struct dw_cell env[DW_ENV_SIZE];

    /* Many rules ask about the same few strings. Zero `recent_count` for each new event. */
    struct {
        struct slice string;
        struct dw_cell cell;
    } recent[DW_RECENT_STRINGS];
    size_t recent_count;
};

/* The cell of a part of the newest event. */
struct dw_cell dw_search_cell(struct dw_search *s, const struct dw_value *v);

/* False if no history could make the steps hold at this event. */
bool dw_search_could_hold(struct dw_steps steps, const struct dw_event *event,
                          const struct dw_declaration *action);

/* Whether the steps hold at the newest event. If so, `env` has the values that they bound. */
bool dw_search_holds(struct dw_search *s, struct dw_steps steps);

/* Whether the event fits a field pattern that is constant. An unsure event fits any on `output`. */
bool dw_passes_filter(const struct dw_node *field, const struct dw_event *event);
