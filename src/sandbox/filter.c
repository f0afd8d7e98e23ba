#include "sandbox/filter.h"

#include "sandbox/syscalls.h"

#include <linux/seccomp.h>
#include <sys/syscall.h>

#ifndef SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
#define SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV (1UL << 5)
#endif

const struct filter *filter_for(const struct sandbox_options *options) {
    return &filters[(options->isolation == ISOLATION_LANDLOCK ? 0 : FILTER_NAMESPACES) |
                    (options->direct_network ? FILTER_DIRECT_NETWORK : 0) |
                    (options->notify_exit ? FILTER_NOTIFY_EXIT : 0)];
}

int filter_call_number(const char *name) {
    for (size_t i = 0; mediated_calls[i].name; i++)
        if (strcmp(mediated_calls[i].name, name) == 0)
            return mediated_numbers[i];
    return -1;
}

bool filter_install(const struct filter *f, int *listener, struct err *e) {
    struct sock_fprog filter = { f->length, (struct sock_filter *)f->steps };
    /* Without the killable wait, a signal would make a call that we have performed run again. */
    *listener = (int)syscall(
        SYS_seccomp, SECCOMP_SET_MODE_FILTER,
        SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, &filter);
    if (*listener < 0 && errno == EBUSY)
        return err_set(e, "another supervisor already receives this process's system calls; "
                          "run box outside it");
    return *listener >= 0 ||
           err_set(e, "install the seccomp filter: %m; box needs Linux 5.19 or later");
}
