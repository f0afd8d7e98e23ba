/* dns.h: DNS queries and their answers (RFC 1035). Performs no I/O. Every byte is hostile. */
#pragma once

#include "base/buf.h"
#include "config/destination.h"

enum { DNS_QUERY_MAX = 1232 };
enum { DNS_TYPE_A = 1, DNS_TYPE_AAAA = 28 };
enum dns_code { DNS_OK, DNS_MALFORMED, DNS_FAILED, DNS_NO_SUCH_NAME, DNS_NOT_IMPLEMENTED };

struct dns_query {
    enum dns_code code; /* The name and the type mean something only if this is DNS_OK. */
    struct host name;   /* Never an address. */
    uint16_t type;
    struct slice header, question; /* As they came. The question is empty if it is malformed. */
};

/* False if the message gets no answer at all. *out borrows from it. */
MUST_USE bool dns_parse(struct slice message, struct dns_query *out);

/* Appends the answer, with the query's code, and one record of its type unless `data` is empty. */
void dns_add_answer(struct buf *out, const struct dns_query *q, struct slice data);
