/* registers.h: the registers of a traced thread that is stopped just after a system call. All that
 * differs between processors is here. */
#pragma once

#include "base/base.h"

#include <sys/types.h>
#include <sys/user.h>

enum { CALL_ARGUMENTS = 6 };

struct system_call {
    long number;
    uint64_t arguments[CALL_ARGUMENTS];
};

/* These fail only for a thread that has been killed. */
MUST_USE bool registers_get(pid_t tid, struct user_regs_struct *out);
bool registers_set(pid_t tid, struct user_regs_struct r);

/* Steps back onto the system call instruction that ends at `resumes_at`, to make `call` there. */
void registers_aim(struct user_regs_struct *r, uint64_t resumes_at, struct system_call call);

long registers_result(const struct user_regs_struct *r);
void registers_set_result(struct user_regs_struct *r, long result);
