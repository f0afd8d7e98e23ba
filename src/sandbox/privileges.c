#include "sandbox/privileges.h"

#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

/* Keeps those held capabilities that `keep` lists, all of which are below number 32. */
static bool limit_to(uint32_t keep, bool inheritable) {
    struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
    struct __user_cap_data_struct held[2] = { 0 };
    if (syscall(SYS_capget, &header, held) < 0)
        return false;
    keep &= held[0].permitted;
    struct __user_cap_data_struct kept[2] = { { keep, keep, inheritable ? keep : 0 } };
    return syscall(SYS_capset, &header, kept) == 0;
}

bool privileges_shed(struct err *e) {
    if (getuid() != geteuid() || getgid() != getegid())
        return err_set(e, "box must not be setuid or setgid; it needs no privileges");
    /* no_new_privs keeps root's capabilities from coming back with the next exec. */
    if (!limit_to(1u << CAP_SETFCAP, false) || prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) < 0)
        return err_set(e, "drop capabilities: %m");
    return true;
}

bool privileges_carry(void) {
    static const long needed[] = { CAP_SYS_ADMIN, CAP_NET_ADMIN, CAP_NET_BIND_SERVICE,
                                   CAP_SETPCAP };
    uint32_t keep = 0;
    for (size_t i = 0; i < COUNT(needed); i++)
        keep |= 1u << needed[i];
    if (!limit_to(keep, true))
        return false;
    for (size_t i = 0; i < COUNT(needed); i++)
        if (prctl(PR_CAP_AMBIENT, (long)PR_CAP_AMBIENT_RAISE, needed[i], 0L, 0L) < 0)
            return false;
    return true;
}

bool privileges_renounce(struct err *e) {
    for (long cap = 0; prctl(PR_CAPBSET_DROP, cap, 0L, 0L, 0L) == 0; cap++)
        continue;
    /* EINVAL is the end of the kernel's list. Outside a user namespace the list cannot be changed,
     * and no_new_privs alone keeps an exec from granting what is on it. */
    if ((errno != EINVAL && errno != EPERM) || !limit_to(0, false) ||
        prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) < 0)
        return err_set(e, "drop capabilities: %m");
    return true;
}
