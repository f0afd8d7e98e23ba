/* Runs a command on a machine that seems to lack something: without SYSCALL ERRNO ARG1 COMMAND...
 * The call fails with that errno; if ARG1 is not 0, only when its second argument equals ARG1.
 * INDEX=VALUE in its place tests another argument. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define CALL(name) \
    { #name, SYS_##name }

static const struct {
    const char *name;
    unsigned number;
} calls[] = {
    CALL(ioctl),
    CALL(landlock_create_ruleset),
    CALL(landlock_restrict_self),
    CALL(move_mount),
    CALL(pidfd_open),
    CALL(pivot_root),
    CALL(ptrace),
    CALL(seccomp),
    CALL(mount_setattr),
    CALL(close_range),
    CALL(kcmp),
    CALL(memfd_create),
    CALL(openat2),
    CALL(pidfd_getfd),
    CALL(pidfd_send_signal),
    CALL(preadv2),
    CALL(process_vm_readv),
    CALL(pwritev2),
    CALL(socket),
    CALL(statx),
};

int main(int argc, char **argv) {
    size_t i = 0;
    while (argc > 4 && i < sizeof calls / sizeof *calls && strcmp(calls[i].name, argv[1]) != 0)
        i++;
    if (argc <= 4 || i == sizeof calls / sizeof *calls)
        return 2;
    const char *equals = strchr(argv[3], '=');
    unsigned error = (unsigned)strtoul(argv[2], NULL, 0),
             index = equals ? (unsigned)strtoul(argv[3], NULL, 0) : 1,
             only = (unsigned)strtoul(equals ? equals + 1 : argv[3], NULL, 0);
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, calls[i].number, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
                 offsetof(struct seccomp_data, args) + index * sizeof(__u64)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, only, 0, only ? 1 : 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = { sizeof steps / sizeof *steps, steps };
    if (prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) == 0 &&
        prctl(PR_SET_SECCOMP, (long)SECCOMP_MODE_FILTER, &filter) == 0)
        execv(argv[4], argv + 4);
    perror("without");
    return 2;
}
