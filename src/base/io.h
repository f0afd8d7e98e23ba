/* io.h: whole reads and writes, and messages that carry descriptors. These retry on EINTR and
 * leave the cause of a failure in errno. */
#pragma once

#include "base/buf.h"

#include <sys/types.h>

MUST_USE bool write_all(int fd, const void *bytes, size_t n);

/* Appends everything up to end of file. More than `limit` bytes fails with EFBIG. */
MUST_USE bool read_all(int fd, size_t limit, struct buf *out);
MUST_USE bool read_file(int dir_fd, const char *path, size_t limit, struct buf *out);

/* Fills `out` from the kernel's generator, or dies. */
void random_bytes(void *out, size_t n);

enum { MESSAGE_MAX_FDS = 5 };

/* What comes with one message on a SOCK_SEQPACKET socket. */
struct enclosed {
    int fds[MESSAGE_MAX_FDS]; /* Close-on-exec; -1 past the last. */
    pid_t sender;             /* 0 unless the receiver set SO_PASSCRED. */
};

#define ENCLOSED_NONE ((struct enclosed){ .fds = { -1, -1, -1, -1, -1 } })

MUST_USE bool message_send(int sock, const void *bytes, size_t n, const int *fds, size_t fd_count);

/* Returns the length, 0 once the peer has gone, or -1. A message that does not fit fails with
 * EMSGSIZE, and one whose descriptors cannot be taken with EMFILE. They are discarded when `with`
 * is null. */
MUST_USE ssize_t message_receive(int sock, void *bytes, size_t cap, struct enclosed *with);
void enclosed_close(struct enclosed *with);

/* A sealed in-memory file that holds `bytes`, positioned at its start, or -1. */
MUST_USE int sealed_file(const char *name, struct slice bytes);

/* Whether an errno says only that the machine or the process has run short. */
static inline bool is_shortage(int error) {
    return error == EAGAIN || error == ENOMEM || error == EMFILE || error == ENFILE;
}
