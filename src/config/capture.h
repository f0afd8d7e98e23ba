/* capture.h: the fixed facts of a sandbox's network, on which init, monitor and gateway agree. */
#pragma once

#include "config/destination.h"

/* Outside, an ordinary user can bind none of these, so no server of the workload's wants one. */
enum { NAMES_PORT = 53, PROXY_PORT = 1021, CAPTURE_PORT = 1022, RECEIVER_PORT = 1023 };
#define RECEIVER_URL "http://127.0.0.1:1023" /* Takes the sandbox's own telemetry. */

/* The sockets that listen inside a sandbox and are served by the gateway. */
enum way_out { WAY_PROXY, WAY_CAPTURE, WAY_NAMES_TCP, WAY_NAMES_UDP, WAY_RECEIVER, WAYS_OUT };

/* Names resolve into 198.18.0.0/15, which is reserved for benchmarks (RFC 2544). */
#define SYNTHETIC_FIRST UINT32_C(0xc6120000)
#define SYNTHETIC_COUNT UINT32_C(0x20000)

/* The sandbox's own, beside loopback. Without them a resolver takes the network to be down. */
#define OWN_ADDRESS (SYNTHETIC_FIRST + 1)
#define OWN_ADDRESS_TEXT "198.18.0.1"
#define OWN_ADDRESS6 "\xfd\x62\x6f\x78\0\0\0\0\0\0\0\0\0\0\0\1"
#define OWN_ADDRESS6_TEXT "fd62:6f78::1"

/* The host name, which inside means the sandbox's loopback; "localhost" if it is no valid name. */
struct host capture_own_name(void);

/* Whether the name is that domain or lies below it. */
static inline bool host_is_within(const struct host *name, const char *domain) {
    struct destination below = { .host = domain, .subdomains = true };
    return strcmp(name->text, domain) == 0 || destination_covers_host(&below, name->text);
}

/* Whether it is `localhost`, another customary name for loopback, or a name below one of them. */
bool capture_is_localhost(const struct host *name);

/* Whether a sandbox takes this name or address to mean itself, so that the gateway is not asked. */
bool capture_stays_inside(const struct host *host);

/* What the monitor writes first, in one piece, on a connection that it has turned to WAY_CAPTURE.
 * In a namespace the workload can write one too, and gains only what connecting to that address
 * would give it. */
struct preamble {
    char mark[6];
    uint16_t port;       /* In network order. */
    uint8_t address[16]; /* IPv4 is mapped. */
};

#define PREAMBLE_MARK "\0box1"

/* With no network namespace, WAY_NAMES_UDP is a SOCK_SEQPACKET listener, with a connection for each
 * of the workload's sockets. One that begins with this message, NUL included, is for route netlink,
 * and has the port id INTERFACES_ASKER. */
#define INTERFACES_MARK "netlink"
enum { INTERFACES_ASKER = 1 };
