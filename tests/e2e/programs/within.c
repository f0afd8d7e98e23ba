/* Runs a command as if on another kind of machine: within docker|ubuntu COMMAND...
 *
 * docker: what Docker's default seccomp profile refuses a process that has no capabilities.
 * ubuntu: namespaces can be made, but nothing can be mounted in them, as under the AppArmor
 * restriction of Ubuntu 24.04. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* Calls that the headers may be too old for. Every architecture gives them these numbers. */
enum { LSM_GET_SELF_ATTR = 459, LSM_SET_SELF_ATTR, LSM_LIST_MODULES, LAST_IN_PROFILE = 466 };

/* clang-format off */
static const unsigned mounting[] = {
    SYS_mount, SYS_umount2, SYS_pivot_root, SYS_open_tree, SYS_move_mount, SYS_fsopen, SYS_fsconfig,
    SYS_fsmount, SYS_fspick, SYS_mount_setattr, SYS_chroot, SYS_sethostname, SYS_setdomainname,
};

/* The profile lists what it allows. These are the rest, beside the calls above. */
static const unsigned unlisted[] = {
    SYS_acct, SYS_add_key, SYS_bpf, SYS_clock_settime, SYS_delete_module, SYS_fanotify_init,
    SYS_finit_module, SYS_get_mempolicy, SYS_init_module, SYS_io_uring_enter, SYS_io_uring_register,
    SYS_io_uring_setup, SYS_kcmp, SYS_kexec_file_load, SYS_kexec_load, SYS_keyctl,
    SYS_lookup_dcookie, SYS_mbind, SYS_migrate_pages, SYS_move_pages, SYS_nfsservctl,
    SYS_open_by_handle_at, SYS_perf_event_open, SYS_pidfd_getfd, SYS_process_madvise, SYS_quotactl,
    SYS_quotactl_fd, SYS_reboot, SYS_request_key, SYS_set_mempolicy, SYS_set_mempolicy_home_node,
    SYS_setns, SYS_settimeofday, SYS_swapoff, SYS_swapon, SYS_syslog, SYS_unshare, SYS_userfaultfd,
    SYS_vhangup, LSM_GET_SELF_ATTR, LSM_SET_SELF_ATTR, LSM_LIST_MODULES,
#ifdef __x86_64__
    SYS__sysctl, SYS_ioperm, SYS_iopl, SYS_sysfs, SYS_uselib, SYS_ustat,
#endif
};
/* clang-format on */

static struct sock_filter steps[256];
static unsigned short length;

static void add(unsigned short code, unsigned value, unsigned char yes, unsigned char no) {
    steps[length++] = (struct sock_filter){ code, yes, no, value };
}

static void load(unsigned offset) {
    add(BPF_LD | BPF_W | BPF_ABS, offset, 0, 0);
}

static void finish(unsigned error) {
    add(BPF_RET | BPF_K, error ? SECCOMP_RET_ERRNO | error : SECCOMP_RET_ALLOW, 0, 0);
}

static void finish_if(unsigned short test, unsigned value, unsigned error) {
    add(BPF_JMP | test | BPF_K, value, 0, 1);
    finish(error);
}

static void refuse(const unsigned *calls, size_t count) {
    for (size_t i = 0; i < count; i++)
        finish_if(BPF_JEQ, calls[i], EPERM);
}

/* The call ends with `error` if its first argument passes the test against any of the values. */
static void by_argument(unsigned call, unsigned short test, const unsigned *values, size_t count,
                        unsigned error, unsigned otherwise) {
    add(BPF_JMP | BPF_JEQ | BPF_K, call, 0, (unsigned char)(2 * count + 2));
    load(offsetof(struct seccomp_data, args[0]));
    for (size_t i = 0; i < count; i++)
        finish_if(test, values[i], error);
    finish(otherwise);
}

static void as_docker(void) {
    const unsigned namespaces = CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC |
                                CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET;
    const unsigned personalities[] = { 0, 8, 0x20000, 0x20008, 0xffffffff };
    refuse(mounting, COUNT(mounting));
    refuse(unlisted, COUNT(unlisted));
    finish_if(BPF_JEQ, SYS_clone3, ENOSYS);
    finish_if(BPF_JGT, LAST_IN_PROFILE, ENOSYS);
    by_argument(SYS_clone, BPF_JSET, &namespaces, 1, EPERM, 0);
    by_argument(SYS_socket, BPF_JEQ, &(unsigned){ AF_VSOCK }, 1, EPERM, 0);
    by_argument(SYS_personality, BPF_JEQ, personalities, COUNT(personalities), 0, EPERM);
}

/* AppArmor answers mount itself. The others fail for want of the capability. */
static void as_ubuntu(void) {
    finish_if(BPF_JEQ, SYS_mount, EACCES);
    refuse(mounting, COUNT(mounting));
}

int main(int argc, char **argv) {
    load(offsetof(struct seccomp_data, nr));
    if (argc > 2 && strcmp(argv[1], "docker") == 0)
        as_docker();
    else if (argc > 2 && strcmp(argv[1], "ubuntu") == 0)
        as_ubuntu();
    else
        return fputs("usage: within docker|ubuntu COMMAND...\n", stderr), 2;
    finish(0);
    if (prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) == 0 &&
        prctl(PR_SET_SECCOMP, (long)SECCOMP_MODE_FILTER, &(struct sock_fprog){ length, steps }) ==
            0)
        execvp(argv[2], argv + 2);
    perror("within");
    return 2;
}
