/* The input is a query. */
#include "gateway/capture/dns.h"

#include "fuzz.h"

#include <ctype.h>

enum { HEADER = 12, RECORD_FIXED = 12 };

/* The name that is judged is the one that was asked for, label by label. */
static void check_name(const struct dns_query *q) {
    SCOPED(buf_free) struct buf dotted = { 0 };
    struct slice rest = q->question, label;
    while (slice_take(&rest, fuzz_byte(&rest), &label) && label.len) {
        REQUIRE(!slice_has(label, '.'));
        if (dotted.len)
            buf_add_char(&dotted, '.');
        for (size_t i = 0; i < label.len; i++)
            buf_add_char(&dotted, (char)tolower((unsigned char)label.ptr[i]));
    }
    REQUIRE(q->name.kind == HOST_NAME && slice_is(buf_slice(&dotted), q->name.text));
    REQUIRE(rest.len == 4);
}

/* With the flags of a query, an empty answer asks the same question. */
static void check_echo(const struct dns_query *q) {
    SCOPED(buf_free) struct buf answer = { 0 };
    struct dns_query again;
    dns_add_answer(&answer, q, SLICE(""));
    REQUIRE(answer.len == HEADER + q->question.len && memcmp(answer.ptr, q->header.ptr, 2) == 0);
    REQUIRE(!dns_parse(buf_slice(&answer), &again)); /* Or two stubs could answer each other. */
    answer.ptr[2] = q->header.ptr[2];
    REQUIRE(dns_parse(buf_slice(&answer), &again));
    REQUIRE(slice_eq(again.question, q->question) && (again.code == q->code || !q->question.len));
}

void fuzz_one(struct slice input) {
    struct dns_query q;
    if (!dns_parse(input, &q))
        return;
    check_echo(&q);
    if (q.code != DNS_OK)
        return;
    check_name(&q);
    SCOPED(buf_free) struct buf answer = { 0 };
    dns_add_answer(&answer, &q, SLICE("\xc6\x12\x00\x01"));
    REQUIRE(answer.len <= input.len + RECORD_FIXED + 4);
}
