#include "config/capture.h"

#include <sys/utsname.h>

struct host capture_own_name(void) {
    struct utsname system;
    struct host name;
    if (uname(&system) == 0 && host_parse(slice_of(system.nodename), &name) &&
        name.kind == HOST_NAME)
        return name;
    return (struct host){ HOST_NAME, "localhost" };
}

bool capture_is_localhost(const struct host *name) {
    static const char *const domains[] = { "localhost", "localhost.localdomain", "ip6-localhost",
                                           "ip6-loopback" };
    for (size_t i = 0; i < COUNT(domains); i++)
        if (host_is_within(name, domains[i]))
            return true;
    return false;
}

bool capture_stays_inside(const struct host *host) {
    static const char *const addresses[] = { "0.0.0.0", "::", "::1", OWN_ADDRESS_TEXT,
                                             OWN_ADDRESS6_TEXT };
    if (host->kind == HOST_NAME)
        return capture_is_localhost(host) || strcmp(host->text, capture_own_name().text) == 0;
    for (size_t i = 0; i < COUNT(addresses); i++)
        if (strcmp(host->text, addresses[i]) == 0)
            return true;
    return slice_starts(slice_of(host->text), SLICE("127."));
}
