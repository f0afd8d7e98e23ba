/* call.h: one mediated system call, while its caller waits. Everything read from the caller is
 * hostile and may change at any moment, so it is copied once and only the copy is used.
 *
 * Throughout this folder, an int or long result is a negative errno on failure, as the caller will
 * see it. */
#pragma once

#include "base/beneath.h"
#include "mediate/registers.h"
#include "mediate/state.h"
#include "policy/holds/petition.h"

#include <linux/seccomp.h>

/* A path argument and the directory that it starts from. */
struct path_argument {
    int dir;
    uint64_t address;
    bool is_handle; /* There is no path: `dir` is the file. */
};

/* The result of a handler that has done nothing, and is to run again once the caller has lent what
 * it asked for. No errno has this value. See loan/loan.h. */
enum { CALL_AGAIN = -4096 };

enum { BORROWED_MAX = 3 };

struct borrowed {
    size_t count;
    int numbers[BORROWED_MAX]; /* The caller's. */
    int fds[BORROWED_MAX];     /* The monitor's, or -1. */
};

struct call {
    struct mediator *m;
    struct worker *worker;
    uint64_t id;
    pid_t tid;
    struct system_call made;
    uint64_t resumes_at; /* The address after the system call instruction. */

    /* The arguments, sorted by the call's shape. */
    struct path_argument first, second;
    int flags;
    uint64_t values[5];

    bool crowded; /* Several callers are taking turns. */
    bool answered;
    bool recognised;      /* As the thread in `known`, since its memory was last read. */
    bool stopped;         /* The caller is held in a ptrace stop, after its call was answered. */
    struct arena arena;   /* Reset after each call. */
    const char *program;  /* The caller's, once call_program has looked. */
    struct held *permits; /* Granted, and awaiting their outcome. See judge.h. */
    size_t permit_count;
    struct buf denial; /* Told to the caller once no lock is held. */
    struct known_caller *known;
    struct borrowed borrowed;
    struct petition petition;
    bool awaits_operator, interrupted;
};

/* What the kernel returned, as a result of this folder. */
static inline long result_of(long returned) {
    return returned < 0 ? -errno : returned;
}

MUST_USE int call_read(struct call *c, uint64_t address, void *out, size_t n);
MUST_USE int call_read_string(struct call *c, uint64_t address, char *out, size_t cap);

/* The same, but nothing may be done with what was read before call_is_waiting is true. */
MUST_USE int call_peek(struct call *c, uint64_t address, void *out, size_t n);
MUST_USE int call_peek_string(struct call *c, uint64_t address, char *out, size_t cap);

/* Whether the caller still waits. If so, its id has not been reused since the call began, and all
 * that was read by that id is its own. */
MUST_USE bool call_is_waiting(const struct call *c);

/* A duplicate of one of the caller's descriptors. The failure may be CALL_AGAIN, which the handler
 * must return as it is, so borrow before any effect or decision. */
MUST_USE int call_borrow_fd(struct call *c, int fd);

/* The same, only where the kernel gives it outright. Never CALL_AGAIN. */
MUST_USE int call_take_fd(struct call *c, int fd);

/* A descriptor, perhaps O_PATH, of the object behind one of the caller's or behind AT_FDCWD. Never
 * CALL_AGAIN. *flags are those of the caller's. */
MUST_USE int call_locate_fd(struct call *c, int fd, int *flags);

/* R_OK and W_OK, as a descriptor with these flags grants them. */
int descriptor_access(int flags);

/* Gives the caller a close-on-exec duplicate, and returns its number. The call still waits. */
MUST_USE int call_give_fd(struct call *c, int fd);

/* `mode` as the kernel would apply it to something that the caller creates in `dir`. */
MUST_USE int call_creation_mode(struct call *c, int dir, mode_t mode);

/* From Linux 6.6, the two sides of a call can be woken on the waker's core, which is about to be
 * free, instead of on one that is busy or must itself be woken. False on older kernels. */
bool calls_wake_in_place(const struct mediator *m, bool on);

/* Each of these ends the caller's wait, and gives what call_is_waiting would have. */
bool call_answer(struct call *c, long result);
bool call_continue(struct call *c); /* The kernel reads the arguments afresh: see each use. */

/* A path by which the monitor can name one of its own descriptors. */
struct fd_path {
    char text[32];
};

struct fd_path fd_path(int fd);

/* Opens the object behind one of the monitor's descriptors anew. -1 and errno on failure. */
MUST_USE int call_reopen(struct call *c, int fd, int flags, mode_t mode);
