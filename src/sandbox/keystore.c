#include "sandbox/keystore.h"

#include "base/decimal.h"

enum tag { OCTETS = 0x04, BMP_STRING = 0x1e, SEQUENCE = 0x30, SET = 0x31, EXPLICIT = 0xa0 };

#define OID_DATA SLICE("\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x07\x01")
#define OID_CERT_BAG SLICE("\x06\x0b\x2a\x86\x48\x86\xf7\x0d\x01\x0c\x0a\x01\x03")
#define OID_X509 SLICE("\x06\x0a\x2a\x86\x48\x86\xf7\x0d\x01\x09\x16\x01")
#define OID_FRIENDLY_NAME SLICE("\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x09\x14")
#define VERSION_3 SLICE("\x02\x01\x03")

/* Java's attribute 2.16.840.1.113894.746875.1.1, which makes a root of it, for any purpose. */
#define TRUSTED \
    SLICE("\x30\x16\x06\x0c\x60\x86\x48\x01\x86\xf9\x66\xad\xca\x7b\x01\x01" \
          "\x31\x06\x06\x04\x55\x1d\x25\x00")

/* Makes `b` the start of the DER element that holds `first`, what `b` held, and `more` bytes. */
static void wrap_start(struct buf *b, enum tag tag, struct slice first, size_t more) {
    size_t len = first.len + b->len + more, digits = 0;
    for (size_t rest = len; len > 0x7f && rest; rest >>= 8)
        digits++;
    size_t added = 2 + digits + first.len;
    buf_reserve(b, added);
    memmove(b->ptr + added, b->ptr, b->len);
    b->ptr[0] = (char)tag;
    b->ptr[1] = (char)(digits ? 0x80 | digits : len);
    for (size_t i = 0; i < digits; i++)
        b->ptr[1 + digits - i] = (char)(len >> (8 * i));
    if (first.len)
        memcpy(b->ptr + 2 + digits, first.ptr, first.len);
    buf_grew(b, added);
}

static void wrap(struct buf *b, enum tag tag, struct slice first) {
    wrap_start(b, tag, first, 0);
}

/* As an octet string, labelled with what kind of thing it is. */
static void wrap_typed(struct buf *b, struct slice type, size_t more) {
    wrap_start(b, OCTETS, SLICE(""), more);
    wrap_start(b, EXPLICIT, SLICE(""), more);
    wrap_start(b, SEQUENCE, type, more);
}

static bool decode(struct slice base64, struct buf *out) {
    static const char alphabet[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    unsigned char values[256] = { 0 }; /* One more than each digit's. */
    for (size_t i = 0; alphabet[i]; i++)
        values[(unsigned char)alphabet[i]] = (unsigned char)(i + 1);
    char *room = buf_reserve(out, base64.len);
    size_t len = 0;
    for (size_t i = 0, bits = 0, count = 0; i < base64.len; i++) {
        unsigned value = values[(unsigned char)base64.ptr[i]];
        if (!value && !slice_has(SLICE("= \t\r\n"), base64.ptr[i]))
            return false;
        if (!value)
            continue;
        bits = bits << 6 | (value - 1);
        count += 6;
        if (count >= 8)
            room[len++] = (char)(bits >> (count -= 8));
    }
    buf_grew(out, len);
    return len > 0;
}

static void add_attributes(struct buf *out, size_t number) {
    SCOPED(buf_free) struct buf set = { 0 };
    for (const char *c = decimal_text(&(struct decimal){ 0 }, (int64_t)number); *c; c++)
        buf_add(&set, (struct slice){ (char[]){ 0, *c }, 2 });
    wrap(&set, BMP_STRING, SLICE("\0b\0o\0x\0-"));
    wrap(&set, SET, SLICE(""));
    wrap(&set, SEQUENCE, OID_FRIENDLY_NAME);
    wrap(&set, SET, TRUSTED);
    buf_add(out, buf_slice(&set));
}

bool keystore_add(struct keystore *k, struct slice base64) {
    SCOPED(buf_free) struct buf bag = { 0 };
    if (!decode(base64, &bag))
        return false;
    wrap_typed(&bag, OID_X509, 0);
    wrap(&bag, EXPLICIT, SLICE(""));
    add_attributes(&bag, ++k->count);
    wrap(&bag, SEQUENCE, OID_CERT_BAG);
    buf_add(&k->bags, buf_slice(&bag));
    return true;
}

void keystore_head(const struct keystore *k, struct buf *out) {
    size_t bags = k->bags.len;
    wrap_start(out, SEQUENCE, SLICE(""), bags); /* SafeContents */
    wrap_typed(out, OID_DATA, bags);
    wrap_start(out, SEQUENCE, SLICE(""), bags); /* AuthenticatedSafe */
    wrap_typed(out, OID_DATA, bags);
    wrap_start(out, SEQUENCE, VERSION_3, bags);
}
