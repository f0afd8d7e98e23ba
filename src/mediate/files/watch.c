/* inotify. Watching a directory reveals the names in it, so it is decided as a listing. Watching a
 * file reveals when it is used, which only the guards forbid. */
#include "mediate/handlers.h"

#include "mediate/judge.h"
#include "mediate/veil.h"

#include <linux/major.h>
#include <sys/inotify.h>
#include <sys/sysmacros.h>

/* Even with namespaces, /dev/tty is the machine's node, which has the events of every terminal that
 * is used by that name. */
static bool is_shared(const struct mediator *m, const struct target *t) {
    return m->veil ? veil_is_shared_device(m, t)
                   : S_ISCHR(t->st.st_mode) && t->st.st_rdev == makedev(TTYAUX_MAJOR, 0);
}

long on_watch(struct call *c) {
    uint32_t mask = (uint32_t)c->values[1];
    SCOPED(drop_fd) int instance = call_borrow_fd(c, (int)c->values[0]);
    if (instance < 0 && instance != -EBADF)
        return instance;
    /* An empty path lets the kernel find fault with the other arguments first. */
    if (inotify_add_watch(instance, "", mask) < 0 && errno != ENOENT)
        return -errno;
    TARGET(t);
    SCOPED(drop_lock) pthread_rwlock_t *lock = tree_share(c->m);
    int failed = resolve(c, c->first, mask & IN_DONT_FOLLOW ? 0 : RESOLVE_FOLLOW, &t);
    if (failed)
        return judge_unresolved(c, FS_ENUMERATE, &t, failed);
    /* O_PATH reaches anything in view, and a watch on another terminal would time its keys. */
    if (t.nameless && !t.held)
        return judge_refuse(
            c, FS_READ_CONTENT, t.path,
            (struct refusal){
                "watch", "cannot be watched through a descriptor that gives no access to it" });
    if (is_shared(c->m, &t))
        return judge_refuse(c, FS_READ_CONTENT, t.path,
                            (struct refusal){ "watch", "cannot be watched, because it is shared "
                                                       "with the machine's other programs" });
    if (S_ISDIR(t.st.st_mode) && (failed = judge(c, FS_ENUMERATE, &t)))
        return failed;
    if (!S_ISDIR(t.st.st_mode) && (failed = judge_by_guards(c, FS_READ_CONTENT, &t)))
        return failed;
    /* Every watch has IN_UNMOUNT. Here it keeps the mask from being empty. */
    return result_of(
        inotify_add_watch(instance, fd_path(t.fd).text, (mask & ~IN_DONT_FOLLOW) | IN_UNMOUNT));
}
