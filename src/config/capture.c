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
