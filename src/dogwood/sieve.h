/* sieve.h: rules out most rules without evaluating them.
 *
 * Most rules begin by comparing one string of the request with literals or patterns. Each run of
 * three bytes in such a literal sets a bit of a small fingerprint, and a string whose own
 * fingerprint lacks one of those bits cannot match. The sieve drops a rule only where evaluating it
 * would have given false, with no error. */
#pragma once

#include "dogwood/engine.h"

enum { DW_SIEVE_SUBJECTS = 16, DW_PRINT_WORDS = 4 };

struct dw_print {
    uint64_t words[DW_PRINT_WORDS];
};

/* What a rule needs of one string: all the bits of any one print. With no print it always passes.
 */
struct dw_gate {
    struct dw_print *prints;
    uint32_t count, subject;
};

/* Zeroed memory is ready for dw_sieve_gate. */
struct dw_sieve {
    const struct dw_node *subjects[DW_SIEVE_SUBJECTS]; /* Paths from `context`. */
    size_t subject_count;
    struct dw_print missing[DW_SIEVE_SUBJECTS]; /* The bits that this request's strings lack. */
    uint32_t taken;                             /* Which of those are up to date. */
};

struct dw_gate dw_sieve_gate(struct dw_sieve *s, struct arena *a, const struct dw_rule *rule);

void dw_sieve_take_print(struct dw_sieve *s, uint32_t subject, const struct dw_event *request);

static inline void dw_sieve_begin(struct dw_sieve *s) {
    s->taken = 0;
}

static inline bool dw_sieve_passes(struct dw_sieve *s, struct dw_gate gate,
                                   const struct dw_event *request) {
    if (gate.count && !(s->taken >> gate.subject & 1))
        dw_sieve_take_print(s, gate.subject, request);
    for (size_t i = 0; i < gate.count; i++) {
        uint64_t lacking = 0;
        for (size_t w = 0; w < DW_PRINT_WORDS; w++)
            lacking |= gate.prints[i].words[w] & s->missing[gate.subject].words[w];
        if (!lacking)
            return true;
    }
    return gate.count == 0;
}
