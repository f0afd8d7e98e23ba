#include "gateway/capture/interfaces.h"

#include "config/capture.h"

#include <net/if.h>
#include <net/if_arp.h>
#include <netinet/in.h>

#include <linux/rtnetlink.h>

enum { LOOPBACK_INDEX = 1, LOOPBACK_MTU = 65536 };

static void add_padded(struct buf *out, const void *bytes, size_t n) {
    buf_add(out, (struct slice){ bytes, n });
    buf_add(out, (struct slice){ "\0\0\0", NLMSG_ALIGN(n) - n });
}

static void add_attribute(struct buf *out, uint16_t type, const void *bytes, size_t n) {
    add_padded(out, &(struct rtattr){ (uint16_t)RTA_LENGTH(n), type }, sizeof(struct rtattr));
    add_padded(out, bytes, n);
}

static void add_message(struct buf *out, const struct nlmsghdr *asked, uint16_t type,
                        struct slice body) {
    const struct nlmsghdr head = { (uint32_t)NLMSG_LENGTH(body.len), type,
                                   type == NLMSG_ERROR ? 0 : NLM_F_MULTI, asked->nlmsg_seq,
                                   INTERFACES_ASKER };
    add_padded(out, &head, sizeof head);
    add_padded(out, body.ptr, body.len);
}

static void add_link(struct buf *out, const struct nlmsghdr *asked) {
    const struct ifinfomsg link = { .ifi_type = ARPHRD_LOOPBACK,
                                    .ifi_index = LOOPBACK_INDEX,
                                    .ifi_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING };
    SCOPED(buf_free) struct buf body = { 0 };
    add_padded(&body, &link, sizeof link);
    add_attribute(&body, IFLA_IFNAME, "lo", sizeof "lo");
    add_attribute(&body, IFLA_MTU, &(uint32_t){ LOOPBACK_MTU }, sizeof(uint32_t));
    add_attribute(&body, IFLA_ADDRESS, (char[6]){ 0 }, 6);
    add_message(out, asked, RTM_NEWLINK, buf_slice(&body));
}

static void add_addresses(struct buf *out, const struct nlmsghdr *asked, uint8_t family) {
    const struct {
        uint8_t family, prefix, scope;
        const void *bytes;
    } own[] = {
        { AF_INET, 8, RT_SCOPE_HOST, &(uint32_t){ htonl(INADDR_LOOPBACK) } },
        { AF_INET, 32, RT_SCOPE_UNIVERSE, &(uint32_t){ htonl(OWN_ADDRESS) } },
        { AF_INET6, 128, RT_SCOPE_UNIVERSE, OWN_ADDRESS6 },
        { AF_INET6, 128, RT_SCOPE_HOST, &in6addr_loopback },
    };
    for (size_t i = 0; i < COUNT(own); i++) {
        if (family != AF_UNSPEC && family != own[i].family)
            continue;
        const struct ifaddrmsg address = { own[i].family, own[i].prefix, IFA_F_PERMANENT,
                                           own[i].scope, LOOPBACK_INDEX };
        const bool v4 = own[i].family == AF_INET;
        SCOPED(buf_free) struct buf body = { 0 };
        add_padded(&body, &address, sizeof address);
        add_attribute(&body, IFA_ADDRESS, own[i].bytes,
                      v4 ? sizeof(struct in_addr) : sizeof(struct in6_addr));
        if (v4) {
            add_attribute(&body, IFA_LOCAL, own[i].bytes, sizeof(struct in_addr));
            add_attribute(&body, IFA_LABEL, "lo", sizeof "lo");
        }
        add_message(out, asked, RTM_NEWADDR, buf_slice(&body));
    }
}

void interfaces_answer(struct slice request, struct buf *out) {
    struct nlmsghdr asked;
    if (request.len < sizeof asked)
        return;
    memcpy(&asked, request.ptr, sizeof asked);
    bool gets = asked.nlmsg_type % 4 == RTM_GETLINK % 4; /* Each kind has new, delete, get, set. */
    if (!gets || !(asked.nlmsg_flags & NLM_F_DUMP)) {
        const struct nlmsgerr refusal = { gets ? -EOPNOTSUPP : -EPERM, asked };
        add_message(out, &asked, NLMSG_ERROR,
                    (struct slice){ (const char *)&refusal, sizeof refusal });
        return;
    }
    if (asked.nlmsg_type == RTM_GETLINK)
        add_link(out, &asked);
    if (asked.nlmsg_type == RTM_GETADDR)
        add_addresses(out, &asked,
                      request.len > sizeof asked ? (uint8_t)request.ptr[sizeof asked] : AF_UNSPEC);
    add_message(out, &asked, NLMSG_DONE, SLICE("\0\0\0\0"));
}
