/* steps.h: a temporal block as lists of steps, each list a conjunction that runs left to right.
 *
 * Every value that a block takes from the request, such as `context.input.user`, becomes a
 * variable that is set before the block runs. A pattern that correlates with the request is then
 * no different from one that correlates with an earlier match, and both can be indexed. `exists`
 * leaves no step, since each binder has a variable of its own. lower.c builds the lists, and plan.c
 * fills in the rest. */
#pragma once

#include "dogwood/program.h"
#include "dogwood/temporal/track.h"

struct dw_steps {
    struct dw_step **items;
    size_t count;
};

struct dw_term {
    enum dw_term_kind {
        DW_TERM_UNDEFINED,
        DW_TERM_CONSTANT, /* The node's value. */
        DW_TERM_VARIABLE,
        DW_TERM_ARRAY,
        DW_TERM_ARITHMETIC,
        DW_TERM_TALLY,
    } kind;
    const struct dw_node *node;
    dw_mask uses;
    bool has_tally;
    unsigned variable; /* Also the one that a `sum` adds up. */
    struct dw_term *kids;
    size_t count;

    dw_mask tuple; /* A tally's own variables. */
    struct dw_steps body;
    bool is_running; /* Its body is one past step, whose track keeps the total. */
};

/* A field pattern that is a variable. */
struct dw_link {
    const struct dw_path *path;
    unsigned variable;
    bool binds;
};

/* A formula that is asked of past moments: a track has the moments at which most of it held, and
 * `rest` is what could not be known when they arrived. */
struct dw_operand {
    struct dw_track *track;
    struct dw_steps rest;
    struct dw_bookmark mark;
};

struct dw_step {
    enum dw_step_kind {
        DW_STEP_MATCH, /* The predicate, against the newest event. */
        DW_STEP_TP,
        DW_STEP_COMPARE,
        DW_STEP_NOT,    /* `operand.rest` does not hold. */
        DW_STEP_PAST,   /* formerly, previous or since. */
        DW_STEP_RECALL, /* `operand.track` has this very moment. */
    } kind;
    const struct dw_node *node;
    dw_mask uses;  /* Its free variables. */
    dw_mask binds; /* Those of them that it gives values, and that something later needs. */

    const struct dw_declaration *action; /* Null if the schema lacks it. */
    const struct dw_node **filters;      /* Field patterns that are the same for every request. */
    size_t filter_count;
    struct dw_link *links;
    size_t link_count;
    bool in_own_slice; /* The predicate was pinned by the event schema's keys. */

    enum dw_op comparison;
    struct dw_term sides[2]; /* A comparison that binds has the variable first; so has `tp`. */

    __int128 window; /* In ticks. */
    struct dw_operand operand;

    /* The left side of `since`. */
    enum { DW_LASTING_NONE, DW_LASTING_UNTIL_MATCH, DW_LASTING_RUN } lasting_kind;
    struct dw_operand lasting; /* For UNTIL_MATCH, the moments at which that side fails. */
    bool lasting_varies;       /* It depends on what the anchor binds. */
};

struct dw_request_value {
    const struct dw_node *path;
    unsigned variable;
};

struct dw_routine {
    struct dw_steps steps;
    struct dw_request_value *inputs;
    size_t input_count;
    dw_mask given; /* The inputs' variables. */
};

/* False if the block passes DW_MAX_REQUEST_VALUES. */
MUST_USE bool dw_lower(const struct dw_policy *p, const struct dw_node *formula, struct arena *a,
                       struct dw_routine *out);

static inline void dw_steps_add(struct arena *a, struct dw_steps *list, struct dw_step *step) {
    *ARENA_PUSH(a, list->items, list->count) = step;
}

static inline dw_mask dw_steps_use(struct dw_steps list) {
    dw_mask all = 0;
    for (size_t i = 0; i < list.count; i++)
        all |= list.items[i]->uses;
    return all;
}
