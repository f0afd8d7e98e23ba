#include "base/err.h"

#include "base/io.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void err_format(struct err *e, const char *fmt, ...) {
    int saved = errno;
    struct err fresh; /* An argument may be e->msg itself. */
    va_list ap;
    va_start(ap, fmt);
    vsnprintf(fresh.msg, sizeof fresh.msg, fmt, ap);
    va_end(ap);
    memcpy(e->msg, fresh.msg, strlen(fresh.msg) + 1);
    errno = saved;
}

void err_prefix(struct err *e, const char *fmt, ...) {
    int saved = errno;
    struct err context;
    va_list ap;
    va_start(ap, fmt);
    vsnprintf(context.msg, sizeof context.msg, fmt, ap);
    va_end(ap);
    errno = saved;
    err_format(e, "%s: %s", context.msg, e->msg);
}

static PRINTF(2, 0) void print_line(const char *prefix, const char *fmt, va_list ap) {
    int saved = errno;
    char line[8192];
    size_t len = strlen(prefix);
    memcpy(line, prefix, len + 1);
    vsnprintf(line + len, sizeof line - len - 1, fmt, ap);
    len = strlen(line);
    line[len++] = '\n';
    bool written = write_all(STDERR_FILENO, line, len);
    (void)written; /* There is nowhere left to report that. */
    errno = saved;
}

void say(const char *fmt, ...) {
    va_list ap;
    va_start(ap, fmt);
    print_line("box: ", fmt, ap);
    va_end(ap);
}

void die(const char *fmt, ...) {
    va_list ap;
    va_start(ap, fmt);
    print_line("box: error: ", fmt, ap);
    va_end(ap);
    _exit(1);
}
