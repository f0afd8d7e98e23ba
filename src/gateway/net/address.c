#include "gateway/net/address.h"

#include <arpa/inet.h>

struct range {
    uint8_t prefix[16];
    unsigned bits;
    enum address_class class;
};

static const struct range ranges4[] = {
    { { 0 }, 8, ADDRESS_NOT_UNICAST },
    { { 224 }, 4, ADDRESS_NOT_UNICAST },
    { { 255, 255, 255, 255 }, 32, ADDRESS_NOT_UNICAST },
    { { 127 }, 8, ADDRESS_LOOPBACK },
    { { 169, 254 }, 16, ADDRESS_LINK_LOCAL },
    { { 100, 100, 100, 200 }, 32, ADDRESS_LINK_LOCAL }, /* Alibaba Cloud */
    { { 168, 63, 129, 16 }, 32, ADDRESS_LINK_LOCAL },   /* Azure */
    { { 192, 0, 0, 192 }, 32, ADDRESS_LINK_LOCAL },     /* Oracle Cloud */
};

static const struct range ranges6[] = {
    { { 0 }, 128, ADDRESS_NOT_UNICAST },
    { { 0xff }, 8, ADDRESS_NOT_UNICAST },
    { { [15] = 1 }, 128, ADDRESS_LOOPBACK },
    { { 0xfe, 0x80 }, 10, ADDRESS_LINK_LOCAL },
    { { 0xfd, 0x00, 0x0e, 0xc2 }, 32, ADDRESS_LINK_LOCAL },                     /* AWS */
    { { 0xfd, 0x20, 0x00, 0xce, [14] = 0x02, 0x54 }, 128, ADDRESS_LINK_LOCAL }, /* Google Cloud */
    { { 0xfd, 0x00, 0x00, 0xc1, [12] = 169, 254, 169, 254 }, 128, ADDRESS_LINK_LOCAL }, /* Oracle */
    { { 0xfd, 0x00, 169, 254, 169, 254, [15] = 1 }, 128, ADDRESS_LINK_LOCAL },          /* Akamai */
    { { 0xfd, 0x00, 0x00, 0x42, [15] = 0x42 }, 128, ADDRESS_LINK_LOCAL },       /* Scaleway */
    { { 0xfd, 0x00, 0x01, 0x00, [12] = 1, 0, 2, 0 }, 128, ADDRESS_LINK_LOCAL }, /* Alibaba Cloud */
};

/* Each of these prefixes is followed by an IPv4 address. */
static const struct range wrappers[] = {
    { .prefix = { [10] = 0xff, 0xff }, .bits = 96 },                  /* Mapped */
    { .prefix = { [8] = 0xff, 0xff }, .bits = 96 },                   /* Translated */
    { .prefix = { 0 }, .bits = 96 },                                  /* Compatible */
    { .prefix = { 0x00, 0x64, 0xff, 0x9b }, .bits = 96 },             /* NAT64 */
    { .prefix = { 0x00, 0x64, 0xff, 0x9b, 0x00, 0x01 }, .bits = 96 }, /* NAT64, for local use */
    { .prefix = { 0x20, 0x02 }, .bits = 16 },                         /* 6to4 */
};

static const struct range *find(const struct range *ranges, size_t count, const uint8_t *bytes) {
    for (const struct range *r = ranges; r < ranges + count; r++) {
        unsigned whole = r->bits / 8, rest = r->bits % 8;
        if (memcmp(bytes, r->prefix, whole) == 0 &&
            (rest == 0 || (bytes[whole] ^ r->prefix[whole]) >> (8 - rest) == 0))
            return r;
    }
    return NULL;
}

static enum address_class classify4(const uint8_t *bytes) {
    const struct range *r = find(ranges4, COUNT(ranges4), bytes);
    return r ? r->class : ADDRESS_ORDINARY;
}

enum address_class address_classify(const union address *a) {
    if (a->any.sa_family == AF_INET)
        return classify4((const uint8_t *)&a->v4.sin_addr);
    if (a->any.sa_family != AF_INET6)
        return ADDRESS_NOT_UNICAST;
    const uint8_t *bytes = a->v6.sin6_addr.s6_addr;
    const struct range *r = find(ranges6, COUNT(ranges6), bytes);
    if (r)
        return r->class;
    r = find(wrappers, COUNT(wrappers), bytes);
    return r ? classify4(bytes + r->bits / 8) : ADDRESS_ORDINARY;
}

enum address_class address_classify_name(const struct host *name) {
    static const char *const metadata[] = {
        "metadata",
        "metadata.goog",
        "metadata.google.internal",
        "instance-data",
        "instance-data.ec2.internal",
    };
    for (size_t i = 0; i < COUNT(metadata); i++)
        if (host_is_within(name, metadata[i]))
            return ADDRESS_LINK_LOCAL;
    return capture_is_localhost(name) ? ADDRESS_LOOPBACK : ADDRESS_ORDINARY;
}

union address address_loopback(int family, uint16_t port) {
    union address a = { .v6 = { .sin6_family = (sa_family_t)family, .sin6_port = htons(port) } };
    if (family == AF_INET)
        a.v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    else
        a.v6.sin6_addr = in6addr_loopback;
    return a;
}

bool address_from_host(const struct host *host, union address *out) {
    memset(out, 0, sizeof *out);
    if (host->kind == HOST_IPV4) {
        out->v4.sin_family = AF_INET;
        return inet_pton(AF_INET, host->text, &out->v4.sin_addr) == 1;
    }
    out->v6.sin6_family = AF_INET6;
    return host->kind == HOST_IPV6 && inet_pton(AF_INET6, host->text, &out->v6.sin6_addr) == 1;
}

bool address_to_host(const union address *a, struct host *out) {
    char text[INET6_ADDRSTRLEN];
    const void *bytes = &a->v6.sin6_addr;
    if (a->any.sa_family == AF_INET)
        bytes = &a->v4.sin_addr;
    return inet_ntop(a->any.sa_family, bytes, text, sizeof text) && host_parse(slice_of(text), out);
}
