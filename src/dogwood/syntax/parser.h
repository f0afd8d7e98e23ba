/* parser.h: what the recursive-descent parsers share. After an error the parser is `failed`: it
 * sees only the end of input and reports nothing more, so grammar functions need not check. What
 * they return then is well-formed enough to pass on, and is thrown away. */
#pragma once

#include "dogwood/limits.h"
#include "dogwood/report.h"
#include "dogwood/syntax/lexer.h"

struct dw_parser {
    const struct source *source;
    struct arena *arena;
    struct dw_report *report;
    struct dw_token token; /* The next one. */
    struct slice rest;     /* What follows it. */
    const char *consumed;  /* The end of the last one. */
    bool failed;
    unsigned depth;
    size_t nodes;
    struct dw_token culprit;  /* Where it failed. */
    struct slice long_string; /* This item's first string that spans lines. */
};

/* False if the source is too long, or is not UTF-8. */
MUST_USE bool dw_parser_open(struct dw_parser *p, const struct source *source, struct arena *a,
                             struct dw_report *report);

/* Ends the top-level item that began at `start`. If it failed, skips to a later token at which
 * `begins` holds and that follows a semicolon or starts a line, and returns false. */
bool dw_parser_settle(struct dw_parser *p, struct span start,
                      bool (*begins)(const struct dw_parser *p));

void dw_fail(struct dw_parser *p, struct span at, const struct suggestion *hint, const char *fmt,
             ...) PRINTF(4, 5);

/* Fails, saying what was expected. `words`, if any, are keywords that may have been meant,
 * separated by blanks. */
void dw_expected(struct dw_parser *p, const char *what, const char *words);

struct dw_token dw_peek(const struct dw_parser *p, unsigned ahead); /* 0 is the next. */
struct dw_token dw_advance(struct dw_parser *p);
bool dw_accept(struct dw_parser *p, const char *text);
void dw_expect(struct dw_parser *p, const char *text);

static inline bool dw_at(const struct dw_parser *p, const char *text) {
    return slice_is(p->token.text, text);
}

static inline bool dw_ahead(const struct dw_parser *p, unsigned ahead, const char *text) {
    return slice_is(dw_peek(p, ahead).text, text);
}

/* Whether `word` is one of `words`, which are separated by blanks. */
bool dw_word_among(struct slice word, const char *words);
void dw_words_offer(struct suggestion *s, const char *words);

/* Drives a list separated by commas, whose opener has been consumed:
 *     for (size_t n = 0; dw_list_next(p, n, ")", true); n++) */
bool dw_list_next(struct dw_parser *p, size_t seen, const char *closer, bool trailing_comma);

/* False, having failed, if `count` items already fill `limit`. */
bool dw_has_room(struct dw_parser *p, size_t count, size_t limit, const char *what);

struct span dw_here(const struct dw_parser *p);
struct span dw_since(const struct dw_parser *p, struct span start); /* To the last token's end. */

bool dw_is_keyword(struct slice name); /* One of Cedar's. */

struct slice dw_take_name(struct dw_parser *p); /* Whatever comes next, if it is not too long. */
struct slice dw_parse_name(struct dw_parser *p, const char *what);
struct slice dw_parse_type_word(struct dw_parser *p, const char *what); /* Not a reserved name. */
struct slice dw_parse_string(struct dw_parser *p);
struct dw_pattern dw_parse_runs(struct dw_parser *p, bool is_pattern);  /* See dw_unescape. */
struct slice dw_parse_key(struct dw_parser *p, const char *what);       /* A name or a string. */
struct slice dw_parse_qualified(struct dw_parser *p, const char *what); /* A::B::C */
struct slice dw_parse_value_type(struct dw_parser *p); /* That, or `__cedar::Long` and its like. */
struct dw_uid dw_parse_uid(struct dw_parser *p);
struct dw_path dw_parse_path(struct dw_parser *p);
int64_t dw_parse_integer(struct dw_parser *p); /* With its minus sign, if any. */
int64_t dw_parse_seconds(struct dw_parser *p); /* `5m`. Stops at the limits of 64 bits. */

/* Consumes any annotations. */
size_t dw_parse_annotations(struct dw_parser *p, struct dw_annotation **out);

/* Bracket every recursion. dw_leave is due only if dw_enter was true. */
MUST_USE bool dw_enter(struct dw_parser *p);

static inline void dw_leave(struct dw_parser *p) {
    p->depth--;
}

/* A node spans from `start` to the last token consumed, and stretches as it adopts kids or is
 * closed. dw_adopt and dw_close return the node. */
struct dw_node *dw_make(struct dw_parser *p, enum dw_op op, struct span start);
struct dw_node *dw_adopt(struct dw_parser *p, struct dw_node *node, struct dw_node *kid);
struct dw_node *dw_close(struct dw_parser *p, struct dw_node *node);

static inline struct dw_node *dw_wrap(struct dw_parser *p, enum dw_op op, struct span start,
                                      struct dw_node *kid) {
    return dw_adopt(p, dw_make(p, op, start), kid);
}
