/* What a sanitizer's runtime needs in the gateway, a broker or a courier. */
#include "hook.h"

#include "base/landlock.h"
#include "confine/confine.h"

/* clang-format off */
static const int calls[] = {
#ifdef __SANITIZE_THREAD__
    /* Its background thread, which would otherwise spin */
    SCMP_SYS(nanosleep), SCMP_SYS(clock_nanosleep),
#else
    /* The leak checker lists the threads, and stops them from a process of its own. */
    SCMP_SYS(open), SCMP_SYS(openat), SCMP_SYS(lseek), SCMP_SYS(getdents), SCMP_SYS(getdents64),
    SCMP_SYS(clone), SCMP_SYS(prctl), SCMP_SYS(getppid), SCMP_SYS(ptrace), SCMP_SYS(wait4),
    SCMP_SYS(exit),
#endif
};
/* clang-format on */

static int (*allow_own)(scmp_filter_ctx filter); /* Set while the process confines itself. */

static int allow_more(scmp_filter_ctx filter) {
    int result = confine_allow(filter, calls, COUNT(calls));
    return result ? result : allow_own(filter);
}

WRAP(confine_process);
bool wrap_confine_process(const struct confinement *c, struct err *e) {
    struct confinement wider = *c;
    allow_own = c->allow;
    wider.allow = allow_more;
    return real_confine_process(&wider, e);
}

WRAP(landlock_enter);
bool wrap_landlock_enter(struct landlock *l, struct err *e) {
    return (!allow_own || landlock_allow(l, "/proc", LANDLOCK_READ_FILE | LANDLOCK_READ_DIR, e)) &&
           real_landlock_enter(l, e);
}
