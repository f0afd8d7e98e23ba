/* tap.h: a non-blocking socket whose reads are rationed, so that a peer that never pauses cannot
 * keep the event loop to itself. TLS reads through it too, since some records yield no content. */
#pragma once

#include "base/buf.h"

#include <openssl/bio.h>

/* Start with { .fd }. */
struct tap {
    int fd;
    size_t budget;    /* Bytes that may still be read. Renew it when the socket polls readable. */
    struct buf early; /* Is read ahead of the socket, whatever the budget. */
    bool more;        /* Another write will follow the next at once, so they may share a packet. */
    bool ended;       /* A read has met the end. */
};

/* As read and write. With no budget, a read gives EAGAIN. */
ssize_t tap_read(struct tap *t, char *room, size_t len);
ssize_t tap_write(struct tap *t, const char *bytes, size_t len);

MUST_USE BIO *tap_bio_new(struct tap *t); /* Borrows `t`. */
