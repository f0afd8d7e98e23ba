/* err.h: errors with context. The lowest layer names the cause, callers add what they were doing,
 * and only the top prints. */
#pragma once

#include "base/base.h"

struct err {
    char msg[2048]; /* Fixed, so that reporting a failure needs no allocation. */
};

void err_format(struct err *e, const char *fmt, ...) PRINTF(2, 3);
void err_prefix(struct err *e, const char *fmt, ...) PRINTF(2, 3);

/* Both are false, and are macros so that analysers can see it. err_set records a cause; err_wrap
 * puts "context: " in front of it. errno is kept, and %m works. */
#define err_set(...) (err_format(__VA_ARGS__), err_false())
#define err_wrap(...) (err_prefix(__VA_ARGS__), err_false())

static inline bool err_false(void) {
    return false;
}

/* Prints "box: TEXT" and a newline on standard error, in one write. */
void say(const char *fmt, ...) PRINTF(1, 2);

/* Prints "box: error: TEXT" and exits 1 at once. Every process of a box dies with its monitor, so
 * this fails closed. */
_Noreturn void die(const char *fmt, ...) PRINTF(1, 2);
