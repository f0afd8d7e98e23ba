#include "sandbox/network.h"

#include "sandbox/site.h"

#include <net/if.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/un.h>

#include <linux/ipv6.h>

enum { PREAMBLE_SECONDS = 30 };

static bool set_address(int handle, unsigned long request, uint32_t address) {
    struct ifreq alias = { .ifr_name = "lo:1" };
    struct sockaddr_in value = { .sin_family = AF_INET, .sin_addr = { htonl(address) } };
    memcpy(&alias.ifr_addr, &value, sizeof value);
    return ioctl(handle, request, &alias) == 0;
}

static bool raise_loopback(void) {
    struct ifreq loopback = { .ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK };
    SCOPED(drop_fd) int handle = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return handle >= 0 && ioctl(handle, SIOCSIFFLAGS, &loopback) == 0 &&
           set_address(handle, SIOCSIFADDR, OWN_ADDRESS) &&
           set_address(handle, SIOCSIFNETMASK, UINT32_MAX);
}

/* False where the kernel has no IPv6. */
static bool raise_ipv6(void) {
    struct in6_ifreq own = { .ifr6_prefixlen = 128, .ifr6_ifindex = 1 };
    memcpy(&own.ifr6_addr, OWN_ADDRESS6, sizeof own.ifr6_addr);
    SCOPED(drop_fd) int handle = socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return handle >= 0 && ioctl(handle, SIOCSIFADDR, &own) == 0;
}

static bool serve_at(int *fd, int type, const void *address, socklen_t length) {
    *fd = socket(((const struct sockaddr *)address)->sa_family, type | SOCK_CLOEXEC, 0);
    return *fd >= 0 && bind(*fd, address, length) == 0 &&
           (type == SOCK_DGRAM || listen(*fd, SOMAXCONN) == 0);
}

static bool serve_v4(int *fd, int type, uint32_t address, uint16_t port) {
    struct sockaddr_in at = { AF_INET, htons(port), .sin_addr = { htonl(address) } };
    return serve_at(fd, type, &at, sizeof at);
}

/* In a new namespace an IPv6 listener takes IPv4 too. A connection is not accepted before its
 * preamble has come, so the gateway keeps no state for one that has yet to say where it goes. */
static bool serve_capture(int *fd) {
    struct sockaddr_in6 any = { .sin6_family = AF_INET6, .sin6_port = htons(CAPTURE_PORT) };
    return (raise_ipv6() ? serve_at(fd, SOCK_STREAM, &any, sizeof any)
                         : serve_v4(fd, SOCK_STREAM, INADDR_ANY, CAPTURE_PORT)) &&
           setsockopt(*fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, &(int){ PREAMBLE_SECONDS },
                      sizeof(int)) == 0;
}

/* The stub is at the address that a resolver tries when it has no resolv.conf. */
bool network_open(int ways[WAYS_OUT], struct err *e) {
    return (raise_loopback() && serve_capture(&ways[WAY_CAPTURE]) &&
            serve_v4(&ways[WAY_PROXY], SOCK_STREAM, INADDR_LOOPBACK, PROXY_PORT) &&
            serve_v4(&ways[WAY_RECEIVER], SOCK_STREAM, INADDR_LOOPBACK, RECEIVER_PORT) &&
            serve_v4(&ways[WAY_NAMES_TCP], SOCK_STREAM, INADDR_LOOPBACK, NAMES_PORT) &&
            serve_v4(&ways[WAY_NAMES_UDP], SOCK_DGRAM, INADDR_LOOPBACK, NAMES_PORT)) ||
           err_set(e, "set up the sandbox's loopback: %m");
}

bool network_open_site(const char *site, int ways[WAYS_OUT], struct err *e) {
    for (int way = 0; way < WAYS_OUT; way++) {
        struct sockaddr_un at = { .sun_family = AF_UNIX };
        snprintf(at.sun_path, sizeof at.sun_path, "%s/" SITE_NET "/" WAY_FILE, site, way);
        if (!serve_at(&ways[way], way == WAY_NAMES_UDP ? SOCK_SEQPACKET : SOCK_STREAM, &at,
                      sizeof at))
            return err_set(e, "listen at %s: %m", at.sun_path);
    }
    return true;
}
