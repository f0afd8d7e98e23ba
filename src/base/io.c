#include "base/io.h"

#include "base/err.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/socket.h>

bool write_all(int fd, const void *bytes, size_t n) {
    for (size_t done = 0; done < n;) {
        ssize_t wrote = TEMP_FAILURE_RETRY(write(fd, (const char *)bytes + done, n - done));
        if (wrote < 0)
            return false;
        done += (size_t)wrote;
    }
    return true;
}

bool read_all(int fd, size_t limit, struct buf *out) {
    for (size_t total = 0; total <= limit;) {
        size_t step = total < 4096 ? 4096 : total;
        char *room = buf_reserve(out, step);
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, room, step));
        if (got <= 0)
            return got == 0;
        buf_grew(out, (size_t)got);
        total += (size_t)got;
    }
    errno = EFBIG;
    return false;
}

bool read_file(int dir_fd, const char *path, size_t limit, struct buf *out) {
    SCOPED(drop_fd) int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    return fd >= 0 && read_all(fd, limit, out);
}

void random_bytes(void *out, size_t n) {
    for (size_t done = 0; done < n;) {
        ssize_t got = TEMP_FAILURE_RETRY(getrandom((char *)out + done, n - done, 0));
        if (got < 0)
            die("read random bytes: %m");
        done += (size_t)got;
    }
}

union control {
    struct cmsghdr align;
    char bytes[CMSG_SPACE(sizeof(int) * MESSAGE_MAX_FDS) + CMSG_SPACE(sizeof(struct ucred))];
};

bool message_send(int sock, const void *bytes, size_t n, const int *fds, size_t fd_count) {
    union control control = { .bytes = { 0 } };
    struct iovec iov = { (void *)bytes, n };
    struct msghdr msg = { .msg_iov = &iov, .msg_iovlen = 1 };
    if (fd_count > MESSAGE_MAX_FDS) {
        errno = EINVAL;
        return false;
    }
    if (fd_count) {
        msg.msg_control = control.bytes;
        msg.msg_controllen = CMSG_SPACE(sizeof(int) * fd_count);
        control.align.cmsg_len = CMSG_LEN(sizeof(int) * fd_count);
        control.align.cmsg_level = SOL_SOCKET;
        control.align.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&control.align), fds, sizeof(int) * fd_count);
    }
    return TEMP_FAILURE_RETRY(sendmsg(sock, &msg, MSG_NOSIGNAL)) == (ssize_t)n;
}

static void unpack(struct msghdr *msg, struct enclosed *with) {
    size_t kept = 0;
    for (struct cmsghdr *c = CMSG_FIRSTHDR(msg); c; c = CMSG_NXTHDR(msg, c)) {
        if (c->cmsg_level != SOL_SOCKET)
            continue;
        if (c->cmsg_type == SCM_CREDENTIALS && c->cmsg_len == CMSG_LEN(sizeof(struct ucred))) {
            struct ucred cred;
            memcpy(&cred, CMSG_DATA(c), sizeof cred);
            with->sender = cred.pid;
        }
        if (c->cmsg_type != SCM_RIGHTS)
            continue;
        for (size_t at = 0; CMSG_LEN(at + sizeof(int)) <= c->cmsg_len; at += sizeof(int)) {
            int fd;
            memcpy(&fd, CMSG_DATA(c) + at, sizeof fd);
            if (kept < MESSAGE_MAX_FDS)
                with->fds[kept++] = fd;
            else
                close(fd);
        }
    }
}

ssize_t message_receive(int sock, void *bytes, size_t cap, struct enclosed *with) {
    union control control;
    struct iovec iov = { bytes, cap };
    struct msghdr msg = { .msg_iov = &iov, .msg_iovlen = 1 };
    if (with) {
        *with = ENCLOSED_NONE;
        msg.msg_control = control.bytes;
        msg.msg_controllen = sizeof control;
    }
    ssize_t len = TEMP_FAILURE_RETRY(recvmsg(sock, &msg, MSG_CMSG_CLOEXEC));
    if (len < 0)
        return errno == ECONNRESET ? 0 : -1;
    if (with)
        unpack(&msg, with);
    if (msg.msg_flags & (with ? MSG_TRUNC | MSG_CTRUNC : MSG_TRUNC)) {
        /* The kernel leaves out the descriptors that it has no number for, and does not say why. */
        bool no_numbers =
            with && !(msg.msg_flags & MSG_TRUNC) && with->fds[MESSAGE_MAX_FDS - 1] < 0;
        if (with)
            enclosed_close(with);
        errno = no_numbers ? EMFILE : EMSGSIZE;
        return -1;
    }
    return len;
}

void enclosed_close(struct enclosed *with) {
    for (size_t i = 0; i < MESSAGE_MAX_FDS; i++)
        drop_fd(&with->fds[i]);
}

int sealed_file(const char *name, struct slice bytes) {
    SCOPED(drop_fd) int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0 || !write_all(fd, bytes.ptr, bytes.len) || lseek(fd, 0, SEEK_SET) < 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE) < 0)
        return -1;
    return take_fd(&fd);
}
