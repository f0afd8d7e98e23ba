/* lexer.h: the tokens of policies, action schemas and event schemas. Keywords are plain names. */
#pragma once

#include "dogwood/syntax/tree.h"

enum dw_token_kind {
    DW_TOKEN_END,
    DW_TOKEN_NAME,
    DW_TOKEN_NUMBER,    /* Digits only. */
    DW_TOKEN_STRING,    /* With its quotes, and undecoded. */
    DW_TOKEN_PARAMETER, /* ?name */
    DW_TOKEN_FRESH,     /* $name */
    DW_TOKEN_SYMBOL,    /* An operator, or any other character. */
    DW_TOKEN_UNCLOSED,  /* A quote that nothing closes. */
};

struct dw_token {
    enum dw_token_kind kind;
    struct slice text;
    bool starts_line;
};

/* Consumes blanks, comments and one token. */
struct dw_token dw_lex(struct slice *in);

/* Decodes a string token. A pattern is split at its wildcards; any other string gives one run. On
 * failure, *bad is the faulty escape, or a carriage return that ends no line. */
MUST_USE bool dw_unescape(struct arena *a, struct slice token, bool is_pattern,
                          struct dw_pattern *out, struct slice *bad);
