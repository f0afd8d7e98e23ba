#include "gateway/net/tap.h"

#include "base/err.h"

#include <sys/socket.h>

static ssize_t read_early(struct tap *t, char *room, size_t len) {
    size_t moved = len < t->early.len ? len : t->early.len;
    memcpy(room, t->early.ptr, moved);
    buf_consume(&t->early, moved);
    if (t->early.len == 0)
        buf_free(&t->early);
    return (ssize_t)moved;
}

ssize_t tap_read(struct tap *t, char *room, size_t len) {
    if (t->early.len)
        return read_early(t, room, len);
    if (t->budget == 0) {
        errno = EAGAIN;
        return -1;
    }
    ssize_t moved = recv(t->fd, room, len, 0);
    /* After a short read, another would most likely find nothing. */
    t->budget -= moved == (ssize_t)len && len < t->budget ? len : t->budget;
    t->ended |= moved == 0;
    return moved;
}

ssize_t tap_write(struct tap *t, const char *bytes, size_t len) {
    return send(t->fd, bytes, len, t->more ? MSG_MORE : 0);
}

static int bio_result(BIO *bio, ssize_t moved, int direction) {
    BIO_clear_retry_flags(bio);
    if (moved < 0 && (errno == EAGAIN || errno == EINTR))
        BIO_set_flags(bio, direction | BIO_FLAGS_SHOULD_RETRY);
    return (int)moved;
}

static int bio_read(BIO *bio, char *room, int len) {
    return bio_result(bio, tap_read(BIO_get_data(bio), room, (size_t)len), BIO_FLAGS_READ);
}

static int bio_write(BIO *bio, const char *bytes, int len) {
    return bio_result(bio, tap_write(BIO_get_data(bio), bytes, (size_t)len), BIO_FLAGS_WRITE);
}

static long bio_control(BIO *bio, int command, long number, void *pointer) {
    (void)number, (void)pointer;
    if (command == BIO_CTRL_EOF)
        return ((const struct tap *)BIO_get_data(bio))->ended;
    return command == BIO_CTRL_FLUSH;
}

BIO *tap_bio_new(struct tap *t) {
    static BIO_METHOD *method;
    if (!method && (method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "tap"))) {
        BIO_meth_set_read(method, bio_read);
        BIO_meth_set_write(method, bio_write);
        BIO_meth_set_ctrl(method, bio_control);
    }
    BIO *bio = method ? BIO_new(method) : NULL;
    if (!bio)
        die("gateway: out of memory");
    BIO_set_data(bio, t);
    BIO_set_init(bio, 1);
    return bio;
}
