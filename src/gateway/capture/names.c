#include "gateway/capture/names.h"

#include "base/io.h"
#include "base/siphash.h"
#include "gateway/capture/dns.h"

enum { SLOTS = 2 * NAMES_MAX };

#define FIRST_GIVEN (OWN_ADDRESS + 1)

struct names {
    struct arena arena;
    struct host own;
    struct sip128 key;
    uint32_t count;
    bool warned;
    const char *texts[NAMES_MAX]; /* In order of address. */
    uint32_t slots[SLOTS];        /* By hash: one more than an index into `texts`, or 0. */
};

struct names *names_new(struct host own) {
    struct names *n = xcalloc(1, sizeof *n);
    n->own = own;
    random_bytes(&n->key, sizeof n->key);
    return n;
}

void names_free(struct names *n) {
    arena_free(&n->arena);
    free(n);
}

/* 0 once the table is full. */
static uint32_t address_for(struct names *n, const char *name) {
    size_t at = siphash(n->key, name, strlen(name)).low % SLOTS;
    while (n->slots[at] && strcmp(n->texts[n->slots[at] - 1], name) != 0)
        at = (at + 1) % SLOTS;
    if (!n->slots[at] && n->count < NAMES_MAX) {
        n->texts[n->count++] = arena_str(&n->arena, slice_of(name));
        n->slots[at] = n->count;
    }
    if (n->slots[at])
        return FIRST_GIVEN + n->slots[at] - 1;
    if (!n->warned)
        say("warning: the box has resolved %d names, which is the limit; new ones fail until it is "
            "restarted",
            NAMES_MAX);
    n->warned = true;
    return 0;
}

void names_answer(struct names *n, struct slice message, struct buf *out) {
    struct dns_query q;
    if (!dns_parse(message, &q))
        return;
    struct slice data = { 0 };
    uint32_t v4 = 0;
    bool local = q.code == DNS_OK && capture_is_localhost(&q.name);
    if (q.code == DNS_OK && q.type == DNS_TYPE_A) {
        local |= strcmp(q.name.text, n->own.text) == 0;
        v4 = htonl(local ? INADDR_LOOPBACK : address_for(n, q.name.text));
        if (v4)
            data = (struct slice){ (const char *)&v4, sizeof v4 };
        else
            q.code = DNS_FAILED;
    } else if (local && q.type == DNS_TYPE_AAAA) {
        data = (struct slice){ (const char *)&in6addr_loopback, sizeof in6addr_loopback };
    }
    dns_add_answer(out, &q, data);
}

bool names_reveal(const struct names *n, const union address *a, struct host *out) {
    union address plain;
    if (!address_to_host(a, out) || !address_from_host(out, &plain))
        return false;
    uint32_t index = ntohl(plain.v4.sin_addr.s_addr) - FIRST_GIVEN;
    return out->kind != HOST_IPV4 || index >= n->count ||
           host_parse(slice_of(n->texts[index]), out);
}
