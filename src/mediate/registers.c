#include "mediate/registers.h"

#include <elf.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

bool registers_get(pid_t tid, struct user_regs_struct *out) {
    return ptrace(PTRACE_GETREGSET, tid, (long)NT_PRSTATUS, &(struct iovec){ out, sizeof *out }) ==
           0;
}

bool registers_set(pid_t tid, struct user_regs_struct r) {
    return ptrace(PTRACE_SETREGSET, tid, (long)NT_PRSTATUS, &(struct iovec){ &r, sizeof r }) == 0;
}

#if defined(__x86_64__)

void registers_aim(struct user_regs_struct *r, uint64_t resumes_at, struct system_call call) {
    const uint64_t *a = call.arguments;
    r->rip = resumes_at - 2;
    r->orig_rax = ~0ULL; /* So that the kernel does not restart the old one. */
    r->rax = (uint64_t)call.number;
    r->rdi = a[0], r->rsi = a[1], r->rdx = a[2], r->r10 = a[3], r->r8 = a[4], r->r9 = a[5];
}

long registers_result(const struct user_regs_struct *r) {
    return (long)r->rax;
}

void registers_set_result(struct user_regs_struct *r, long result) {
    r->rax = (uint64_t)result;
}

#elif defined(__aarch64__)

void registers_aim(struct user_regs_struct *r, uint64_t resumes_at, struct system_call call) {
    r->pc = resumes_at - 4;
    r->regs[8] = (uint64_t)call.number;
    memcpy(r->regs, call.arguments, sizeof call.arguments);
}

long registers_result(const struct user_regs_struct *r) {
    return (long)r->regs[0];
}

void registers_set_result(struct user_regs_struct *r, long result) {
    r->regs[0] = (uint64_t)result;
}

#else
#error "only x86-64 and arm64 are supported"
#endif
