#include "mediate/explain.h"

#include "mediate/loan/fetch.h"

#include <fcntl.h>
#include <linux/major.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

static void tell(struct call *c, int stream) {
    denials_tell(c->m->denials, buf_slice(&c->denial), stream);
    buf_truncate(&c->denial, 0);
}

static bool tell_reopened(struct call *c, int object) {
    SCOPED(drop_fd) int stream = call_reopen(c, object, O_WRONLY | O_APPEND | O_NONBLOCK, 0);
    if (stream >= 0)
        tell(c, stream);
    return stream >= 0;
}

/* The caller is held until the text is out, so that it comes before the program's own complaint. */
static bool tell_fetched(struct call *c, long result) {
    struct borrowed stream = { 1, { STDERR_FILENO }, { -1 } };
    struct puppet p;
    /* A code that restarts the call works only as the answer to the notification. */
    if (c->answered || result < -EHWPOISON || !puppet_begin(&p, c))
        return false;
    tell(c, fetch_descriptors(&p, &stream) ? -1 : stream.fds[0]);
    drop_fd(&stream.fds[0]);
    puppet_release(&p, result);
    return true;
}

/* A pipe or a terminal is the same when opened anew. A file then has another position, so that is
 * the last resort, and a socket cannot be opened at all. */
static bool tell_without_getfd(struct call *c, long result) {
    struct stat st;
    int flags;
    SCOPED(drop_fd) int object = call_locate_fd(c, STDERR_FILENO, &flags);
    if (object < 0 || !(descriptor_access(flags) & W_OK) || fstat(object, &st) < 0)
        return false;
    unsigned driver = S_ISCHR(st.st_mode) ? major(st.st_rdev) : 0;
    if (driver == MEM_MAJOR)
        return false;
    return ((S_ISFIFO(st.st_mode) || driver == UNIX98_PTY_SLAVE_MAJOR) &&
            tell_reopened(c, object)) ||
           tell_fetched(c, result) || (S_ISREG(st.st_mode) && tell_reopened(c, object));
}

void call_explain(struct call *c, long result) {
    if (!c->denial.len)
        return;
    bool reachable = !c->answered || c->stopped;
    SCOPED(drop_fd) int stream = reachable ? call_take_fd(c, STDERR_FILENO) : -1;
    if (stream >= 0 || !reachable || !tell_without_getfd(c, result))
        tell(c, stream);
}
