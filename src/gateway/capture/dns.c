#include "gateway/capture/dns.h"

enum { HEADER_SIZE = 12, LABEL_MAX = 63, CLASS_INTERNET = 1, TYPE_OPT = 41, TTL_SECONDS = 3600 };
enum { AT_ID = 0, AT_FLAGS = 2, AT_QUESTIONS = 4, AT_ANSWERS = 6, AT_SERVERS = 8, AT_EXTRAS = 10 };
enum {
    FLAG_RESPONSE = 0x8000,
    FLAG_OPCODE = 0x7800,
    FLAG_AUTHORITATIVE = 0x0400,
    FLAG_RECURSION_DESIRED = 0x0100,
    FLAG_RECURSION_AVAILABLE = 0x0080,
    POINTER = 0xc000,
};

static uint16_t u16_at(struct slice s, size_t at) {
    return (uint16_t)((uint8_t)s.ptr[at] << 8 | (uint8_t)s.ptr[at + 1]);
}

static void add_u16(struct buf *out, size_t n) {
    buf_add(out, (struct slice){ (char[]){ (char)(n >> 8), (char)n }, 2 });
}

/* A query has nothing earlier to point to, so compression is malformed. */
static enum dns_code take_name(struct slice *in, struct host *out) {
    char text[HOST_MAX + 1];
    size_t len = 0;
    bool spellable = true;
    for (struct slice size, label;;) {
        if (!slice_take(in, 1, &size) || (uint8_t)size.ptr[0] > LABEL_MAX ||
            !slice_take(in, (uint8_t)size.ptr[0], &label))
            return DNS_MALFORMED;
        if (label.len == 0)
            break;
        if (label.len + 1 > sizeof text - len)
            return DNS_MALFORMED;
        spellable &= !slice_has(label, '.');
        memcpy(text + len, label.ptr, label.len);
        len += label.len;
        text[len++] = '.';
    }
    /* With its final dot, an address does not parse. */
    return spellable && len && host_parse((struct slice){ text, len }, out) ? DNS_OK
                                                                            : DNS_NO_SUCH_NAME;
}

/* An EDNS record (RFC 6891), which a server may ignore. */
static bool skip_options(struct slice *in) {
    struct slice fixed, options;
    return slice_take(in, 11, &fixed) && fixed.ptr[0] == 0 && u16_at(fixed, 1) == TYPE_OPT &&
           slice_take(in, u16_at(fixed, 9), &options);
}

static enum dns_code parse_body(struct slice in, struct dns_query *q) {
    const char *start = in.ptr;
    struct slice kind;
    if (u16_at(q->header, AT_FLAGS) & FLAG_OPCODE)
        return DNS_NOT_IMPLEMENTED;
    if (u16_at(q->header, AT_QUESTIONS) != 1 || u16_at(q->header, AT_ANSWERS) ||
        u16_at(q->header, AT_SERVERS) || u16_at(q->header, AT_EXTRAS) > 1)
        return DNS_MALFORMED;
    enum dns_code code = take_name(&in, &q->name);
    if (code == DNS_MALFORMED || !slice_take(&in, 4, &kind))
        return DNS_MALFORMED;
    struct slice question = { start, (size_t)(in.ptr - start) };
    if ((u16_at(q->header, AT_EXTRAS) && !skip_options(&in)) || in.len)
        return DNS_MALFORMED;
    q->question = question;
    q->type = u16_at(kind, 0);
    return u16_at(kind, 2) == CLASS_INTERNET ? code : DNS_NOT_IMPLEMENTED;
}

bool dns_parse(struct slice message, struct dns_query *out) {
    *out = (struct dns_query){ .code = DNS_MALFORMED };
    bool fits = message.len <= DNS_QUERY_MAX;
    if (!slice_take(&message, HEADER_SIZE, &out->header) ||
        u16_at(out->header, AT_FLAGS) & FLAG_RESPONSE)
        return false;
    if (fits)
        out->code = parse_body(message, out);
    return true;
}

void dns_add_answer(struct buf *out, const struct dns_query *q, struct slice data) {
    unsigned echoed = u16_at(q->header, AT_FLAGS) & (FLAG_OPCODE | FLAG_RECURSION_DESIRED);
    add_u16(out, u16_at(q->header, AT_ID));
    add_u16(out, FLAG_RESPONSE | FLAG_AUTHORITATIVE | FLAG_RECURSION_AVAILABLE | echoed | q->code);
    add_u16(out, q->question.len > 0);
    add_u16(out, data.len > 0);
    add_u16(out, 0);
    add_u16(out, 0);
    buf_add(out, q->question);
    if (data.len == 0)
        return;
    add_u16(out, POINTER | HEADER_SIZE);
    add_u16(out, q->type);
    add_u16(out, CLASS_INTERNET);
    add_u16(out, 0);
    add_u16(out, TTL_SECONDS);
    add_u16(out, data.len);
    buf_add(out, data);
}
