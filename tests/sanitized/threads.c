/* Where ThreadSanitizer's runtime and box would misunderstand each other. */
#include "hook.h"

#include "policy/policy.h"

#include <sched.h>
#include <stdarg.h>
#include <sys/single_threaded.h>
#include <sys/syscall.h>
#include <unistd.h>

HOOK(int, clone, int (*run)(void *), void *stack, int flags, void *argument, ...);
HOOK(void, sanitizer_syscall_pre_impl_fork, void);
HOOK(void, sanitizer_syscall_post_impl_fork, long result);

/* The runtime would start a thread in the child, which could then make no user namespace. */
WRAP(fork);
pid_t wrap_fork(void) {
    return __libc_single_threaded ? _Fork() : real_fork();
}

/* The runtime takes every clone for a fork. A child that shares memory then spoils the state of the
 * parent's thread, whose locks go unseen from there on. So this goes straight to the C library. */
WRAP(clone);
int wrap_clone(int (*run)(void *), void *stack, int flags, void *argument, ...) {
    va_list rest;
    va_start(rest, argument);
    int *pidfd = va_arg(rest, int *);
    va_end(rest);
    return hook_clone(run, stack, flags, argument, pidfd);
}

/* This one is a fork, and the child must not inherit a lock of the runtime's from another thread.
 */
WRAP(syscall);
long wrap_syscall(long number, ...) {
    long a[6];
    va_list rest;
    va_start(rest, number);
    for (int i = 0; i < 6; i++)
        a[i] = va_arg(rest, long);
    va_end(rest);
    if (number == SYS_clone)
        hook_sanitizer_syscall_pre_impl_fork();
    long result = real_syscall(number, a[0], a[1], a[2], a[3], a[4], a[5]);
    if (number == SYS_clone)
        hook_sanitizer_syscall_post_impl_fork(result);
    return result;
}

/* A relay's runtime tries to make a scratch file, and can do without. Where that is refused, it is
 * not to be taken for something that the agent did. */
WRAP(policy_refuse);
void wrap_policy_refuse(struct policy *p, const struct request *r, const char *gate,
                        const char *reason, struct buf *why) {
    if (r->action != ACTION_FS_WRITE ||
        !slice_starts(slice_of(r->fs.path), SLICE("/tmp/tsan.rodata.")))
        real_policy_refuse(p, r, gate, reason, why);
}
