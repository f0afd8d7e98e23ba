#include "base/landlock.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

enum {
    SCOPE_SOCKETS = 1,
    SCOPE_SIGNALS = 2,
    FILE_RIGHTS = LANDLOCK_EXECUTE | LANDLOCK_WRITE_FILE | LANDLOCK_READ_FILE | LANDLOCK_TRUNCATE |
                  LANDLOCK_IOCTL_DEV,
};

struct handled {
    uint64_t files, network, scopes;
};

long landlock_version(void) {
    return syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
}

static bool create(struct landlock *l, struct handled handled, struct err *e) {
    l->handled = handled.files;
    l->fd = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
    return l->fd >= 0 || err_set(e, "create a Landlock ruleset: %m");
}

static bool find_version(long *abi, struct err *e) {
    return (*abi = landlock_version()) > 0 ||
           err_set(e, "Landlock is not available (%m); it needs Linux 5.19 or later, with "
                      "`landlock` among the security modules in the lsm= boot option");
}

bool landlock_begin(struct landlock *l, struct err *e) {
    long abi;
    if (!find_version(&abi, e))
        return false;
    unsigned known = abi >= 5 ? 16 : abi >= 3 ? 15 : abi == 2 ? 14 : 13;
    uint64_t scopes = abi >= LANDLOCK_SCOPES_VERSION ? SCOPE_SOCKETS | SCOPE_SIGNALS : 0;
    return create(l, (struct handled){ (1u << known) - 1, 0, scopes }, e);
}

bool landlock_scope_signals(struct err *e) {
    struct landlock l;
    long abi;
    if (!find_version(&abi, e))
        return false;
    if (abi < LANDLOCK_SCOPES_VERSION)
        return err_set(e, "this kernel's Landlock cannot keep signals inside a sandbox; that needs "
                          "Linux 6.12 or later");
    return create(&l, (struct handled){ .scopes = SCOPE_SIGNALS }, e) && landlock_enter(&l, e);
}

bool landlock_allow(struct landlock *l, const char *path, uint64_t rights, struct err *e) {
    struct stat st;
    SCOPED(drop_fd) int fd = open(path, O_PATH | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &st) < 0)
        return errno == ENOENT || err_set(e, "open %s for Landlock: %m", path);
    struct landlock_path_beneath_attr rule = {
        .allowed_access = rights & (S_ISDIR(st.st_mode) ? l->handled : l->handled & FILE_RIGHTS),
        .parent_fd = fd,
    };
    if (syscall(SYS_landlock_add_rule, l->fd, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) < 0)
        return err_set(e, "add the Landlock rule for %s: %m", path);
    return true;
}

bool landlock_enter(struct landlock *l, struct err *e) {
    SCOPED(drop_fd) int fd = take_fd(&l->fd);
    if (prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) < 0)
        return err_set(e, "set no_new_privs: %m");
    if (syscall(SYS_landlock_restrict_self, fd, 0) < 0)
        return err_set(e, "enter the Landlock domain: %m");
    return true;
}
