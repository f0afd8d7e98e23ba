/* grammar.h: the grammar of a policy file. The result still holds macro calls. */
#pragma once

#include "dogwood/syntax/parser.h"

struct dw_macro {
    struct slice name;
    struct span span; /* Of the name. */
    bool temporal;
    struct slice *parameters;
    size_t parameter_count;
    struct dw_node *body; /* Null if it has an error, which has been reported. */
};

struct dw_file {
    struct dw_rule *rules; /* Those that parsed. */
    size_t rule_count;
    struct dw_rule *obligations; /* Likewise. */
    size_t obligation_count;
    struct dw_macro *macros;
    size_t macro_count;
};

/* Reports every item that has an error, and keeps the others. */
void dw_parse_file(const struct source *source, struct arena *a, struct dw_report *report,
                   struct dw_file *out);

struct dw_node *dw_parse_expression(struct dw_parser *p);
struct dw_node *dw_parse_block(struct dw_parser *p);      /* From `temporal` on. */
struct dw_node *dw_parse_obligation(struct dw_parser *p); /* From `expect` on. */

#define DW_ONE_PREDICATE \
    "each side of an obligation is one predicate, as in `Action::\"name\"::response{}`, or a " \
    "macro that stands for one"

/* A formula or a term: macros blur the two, so dw_shape_check tells them apart afterwards. */
struct dw_node *dw_parse_formula(struct dw_parser *p);

/* Whether formulas, terms, windows and variables each stand where they may. A macro's parameter or
 * call fits anywhere. */
bool dw_shape_check(const struct dw_node *formula, struct dw_report *report);
bool dw_shape_check_body(const struct dw_node *body, struct dw_report *report); /* A macro's. */

/* What the two languages have in common. */
typedef struct dw_node *dw_production(struct dw_parser *p);

/* Null, consuming nothing, unless a Bool, number, string or entity comes next. */
struct dw_node *dw_parse_literal(struct dw_parser *p);

/* Null, consuming nothing, unless `principal`, `resource` or `context` comes next. */
struct dw_node *dw_parse_request_part(struct dw_parser *p);

struct dw_node *dw_parse_reference(struct dw_parser *p); /* `name`, `?name` or `$name` */
struct dw_node *dw_parse_attribute(struct dw_parser *p, struct span start, struct dw_node *owner);
struct dw_node *dw_parse_type_name(struct dw_parser *p, struct dw_node *node); /* Into `node`. */
void dw_parse_like(struct dw_parser *p, struct dw_node *node); /* The pattern, into `node`. */

/* operand { symbol operand }, as one flat node if there are several. */
struct dw_node *dw_parse_chain(struct dw_parser *p, enum dw_op op, const char *symbol,
                               dw_production *operand);

/* Sums of products, the first operand of which has been parsed. */
struct dw_node *dw_parse_arithmetic(struct dw_parser *p, struct span start, struct dw_node *first,
                                    dw_production *operand);

bool dw_accept_comparison(struct dw_parser *p, enum dw_op *op);
