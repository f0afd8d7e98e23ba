/* Runs box on a kernel whose Landlock seems older, and that has neither OPENAT2_REGULAR nor
 * /proc/PID/task/TID/children: older VERSION COMMAND...
 *
 * A filter can only make a call fail, so this traces the command, and changes results. It lets go
 * of each workload as that installs its filter, because the monitor has to trace it from there. */
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __x86_64__
#define RESULT(r) (r).rax
#else
#define RESULT(r) (r).regs[0]
#endif

enum { PENDING_MAX = 1024 };

static long version;

/* The results to put in when these threads' calls return. */
static struct {
    pid_t tid;
    long result;
} pending[PENDING_MAX];

static size_t slot_of(pid_t tid) {
    size_t i = 0;
    while (i < PENDING_MAX - 1 && pending[i].tid != tid)
        i++;
    return i;
}

/* Zeros, if the process is not dumpable. */
static void peek(pid_t tid, unsigned long address, void *out, size_t n) {
    memset(out, 0, n);
    process_vm_readv(tid, &(struct iovec){ out, n }, 1, &(struct iovec){ (void *)address, n }, 1,
                     0);
}

/* 0 to leave the call alone. */
static long result_for(pid_t tid, const struct __ptrace_syscall_info *call) {
    static const int rights[] = { 0, 13, 14, 15, 15, 16, 16 };
    const uint64_t *arguments = call->seccomp.args;
    if (call->seccomp.nr == SYS_openat) {
        char path[64] = "";
        peek(tid, arguments[1], path, sizeof path - 1);
        return strstr(path, "/task/") && strstr(path, "/children") ? -ENOENT : 0;
    }
    if (call->seccomp.nr == SYS_openat2) {
        uint64_t flags;
        peek(tid, arguments[2], &flags, sizeof flags);
        return flags >> 32 ? -EINVAL : 0;
    }
    if (!arguments[0])
        return version;
    uint64_t handled[3];
    peek(tid, arguments[0], handled, sizeof handled);
    if ((handled[1] && version < 4) || (handled[2] && version < 6))
        return -E2BIG;
    return handled[0] >> rights[version] ? -EINVAL : 0;
}

static void on_entry(pid_t tid) {
    struct __ptrace_syscall_info call = { 0 };
    ptrace(PTRACE_GET_SYSCALL_INFO, tid, sizeof call, &call);
    if (call.seccomp.nr == SYS_seccomp) {
        /* libseccomp tries each flag with no program. */
        bool workload =
            call.seccomp.args[1] & SECCOMP_FILTER_FLAG_NEW_LISTENER && call.seccomp.args[2];
        ptrace(workload ? PTRACE_DETACH : PTRACE_CONT, tid, 0L, 0L);
        return;
    }
    long result = result_for(tid, &call);
    if (result) {
        size_t slot = slot_of(0);
        pending[slot].tid = tid;
        pending[slot].result = result;
    }
    ptrace(result ? PTRACE_SYSCALL : PTRACE_CONT, tid, 0L, 0L);
}

static void on_return(pid_t tid) {
    struct user_regs_struct r;
    struct iovec where = { &r, sizeof r };
    size_t slot = slot_of(tid);
    ptrace(PTRACE_GETREGSET, tid, (long)NT_PRSTATUS, &where);
    RESULT(r) = (unsigned long)pending[slot].result;
    pending[slot].tid = 0;
    ptrace(PTRACE_SETREGSET, tid, (long)NT_PRSTATUS, &where);
    ptrace(PTRACE_CONT, tid, 0L, 0L);
}

/* With no tracer, a call that is to be traced fails. So openat is traced only with the flags of the
 * monitor's own reads, and a workload's goes to the monitor in any case. */
static void become(char **command) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_openat2, 5, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_landlock_create_ruleset, 4, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_seccomp, 3, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_openat, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, O_RDONLY | O_CLOEXEC | O_NOCTTY, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRACE),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = { sizeof steps / sizeof *steps, steps };
    setenv("ASAN_OPTIONS", "detect_leaks=0", 1); /* The leak checker would trace the monitor. */
    if (ptrace(PTRACE_TRACEME, 0, 0L, 0L) == 0 && raise(SIGSTOP) == 0 &&
        prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) == 0 &&
        prctl(PR_SET_SECCOMP, (long)SECCOMP_MODE_FILTER, &filter) == 0)
        execv(command[0], command);
    perror("older");
    _exit(2);
}

int main(int argc, char **argv) {
    if (argc < 3 || (version = strtol(argv[1], NULL, 10)) < 1 || version > 6)
        return 2;
    pid_t command = fork(), tid;
    if (command == 0)
        become(argv + 2);
    int status;
    waitpid(command, &status, 0);
    ptrace(PTRACE_SETOPTIONS, command, 0L,
           (long)(PTRACE_O_TRACESECCOMP | PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK |
                  PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC |
                  PTRACE_O_EXITKILL));
    ptrace(PTRACE_CONT, command, 0L, 0L);
    while ((tid = waitpid(-1, &status, __WALL)) > 0 && (WIFSTOPPED(status) || tid != command)) {
        int event = status >> 16, signal = WSTOPSIG(status);
        if (event == PTRACE_EVENT_SECCOMP)
            on_entry(tid);
        else if (WIFSTOPPED(status) && signal == (SIGTRAP | 0x80))
            on_return(tid);
        else if (WIFSTOPPED(status)) /* Each new thread begins with a SIGSTOP. */
            ptrace(PTRACE_CONT, tid, 0L, event || signal == SIGSTOP ? 0L : (long)signal);
    }
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
