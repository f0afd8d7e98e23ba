/* base.h: the few attributes and scope helpers that every file uses. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

#define MUST_USE __attribute__((warn_unused_result))
#define PRINTF(fmt, first) __attribute__((format(printf, fmt, first)))
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* The scope owns the variable. Initialise it where it is declared, and never jump past that. */
#define SCOPED(drop) __attribute__((cleanup(drop), unused))

static inline void drop_str(char **s) {
    free(*s);
}

/* Keeps errno, so that a failure can be reported after the scope has closed. */
static inline void drop_fd(int *fd) {
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

static inline int take_fd(int *fd) {
    int taken = *fd;
    *fd = -1;
    return taken;
}
