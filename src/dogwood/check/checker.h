/* checker.h: the state that validation carries, and its two halves. */
#pragma once

#include "dogwood/check/scope.h"
#include "dogwood/limits.h"

struct dw_checker {
    const struct dw_policy *policy;
    struct dw_report report;
    struct arena scratch; /* Reset for each target. */
    struct dw_target target;
    bool several_principals, several_resources; /* Types that the rule admits for this action. */
    size_t steps;
    const struct dw_reader *reader; /* May be null. */
    const struct dw_node *owner;    /* The latest expression whose attribute was wanted. */
};

/* Counts one step. False once there have been too many, and then the check is abandoned. */
static inline bool dw_checker_step(struct dw_checker *c) {
    return ++c->steps <= DW_MAX_CHECK_STEPS;
}

/* Cedar's strict typing of a rule's condition, for c->target. Says what is known of its truth. */
enum dw_truth dw_check_condition(struct dw_checker *c, const struct dw_node *condition);

/* What can be checked of a block without a target: its events, windows, and that it varies. */
void dw_check_block(struct dw_checker *c, const struct dw_node *block);

/* The paths that the block reads, and its types, for c->target. `first` is the rule's first target
 * with the same action; a path must have one type in both. */
void dw_check_block_types(struct dw_checker *c, const struct dw_block *block,
                          const struct dw_target *first);

/* All of an obligation, which needs no target. */
void dw_check_obligation(struct dw_checker *c, const struct dw_node *obligation);

/* Tells the reader, if `node` is a path from `context` or a `has` on one. */
void dw_checker_note_read(const struct dw_checker *c, const struct dw_node *node, bool declared);

struct dw_type *dw_type_new(struct dw_checker *c, struct dw_type type);

/* The attribute of `other` that has the name of `record`'s attribute number `i`, or null. */
const struct dw_attribute *dw_counterpart(struct dw_checker *c, const struct dw_type *record,
                                          size_t i, const struct dw_type *other);

/* Whether they differ in nothing but what is known of their Bools. */
bool dw_types_agree(struct dw_checker *c, const struct dw_type *a, const struct dw_type *b);

/* Unknown for an entity that the schema does not declare, which has been reported. */
const struct dw_type *dw_type_of_literal(struct dw_checker *c, const struct dw_value *v);

/* The type of `principal`, `action`, `resource` or `context`. */
const struct dw_type *dw_type_of_request(struct dw_checker *c, const struct dw_target *target,
                                         enum dw_op part);

/* The record of a record's or an entity's attributes. */
const struct dw_type *dw_attributes_of(const struct dw_checker *c, const struct dw_type *owner);

/* Reports that `owner` lacks the attribute which `access` reads. */
void dw_report_no_attribute(struct dw_checker *c, const struct dw_node *access,
                            const struct dw_type *owner);

static inline const char *dw_describe(struct dw_checker *c, const struct dw_type *type) {
    return dw_type_describe(&c->scratch, type);
}

/* Reports that `node` is of type `found` where `wanted` is needed. */
void dw_report_mismatch(struct dw_checker *c, const struct dw_node *node,
                        const struct dw_type *found, const struct dw_type *wanted);
