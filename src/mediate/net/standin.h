/* standin.h: what each stand-in socket pretends to be. Private to this folder. */
#pragma once

#include "mediate/net/address.h"

#include <sys/queue.h>

enum standin_kind {
    STANDIN_TCP,      /* A stream. */
    STANDIN_UDP,      /* SOCK_SEQPACKET, which sends to its peer whatever address it is given. */
    STANDIN_NETLINK,  /* The same. */
    STANDIN_ABSTRACT, /* An ordinary Unix socket, with an abstract name that only we know. */
};

enum standin_state { STANDIN_IDLE, STANDIN_CONNECTING, STANDIN_CONNECTED, STANDIN_LISTENING };

enum { STANDIN_OPTIONS_MAX = 12 };

struct standin {
    ino_t inode;
    enum standin_kind kind;
    enum standin_state state;
    int family;
    struct place local, peer; /* A port is 0 until it has one. */
    bool bound;               /* It holds `local` against others. */
    bool reuses_address, reuses_port;
    bool linked;                 /* A UDP or netlink one has been joined to the gateway. */
    int file;                    /* By which it is reached, or -1. The file has no name. */
    struct socket_address *name; /* If abstract. */
    struct standin_option {
        int level, name, value;
    } options[STANDIN_OPTIONS_MAX];
    size_t option_count;
    bool seen; /* By the sweep. */
};

struct loopback {
    pthread_mutex_t mutex; /* For everything below. */
    struct standin **all;  /* In order of inode. Some have been closed. */
    size_t count, cap, sweep_at;
    int census; /* An epoll set, which the kernel takes a socket out of at its last close. */
    int probe;  /* A datagram socket, for which every live file is of the wrong type. */
    int dir;
    int ways[WAYS_OUT]; /* The gateway's files. */
    uint16_t last_port;
    LIST_HEAD(, tenancy) tenancies; /* See ports.h. */
    pthread_cond_t tenancy_ended;
};

/* These need the lock, and a pointer is good only while that is held. */
struct standin *standin_find(const struct loopback *l, ino_t inode);
MUST_USE int standin_add(struct loopback *l, int fd, const struct standin *s); /* May sweep. */
void standin_sweep(struct loopback *l); /* Forgets those that have been closed. */

/* A copy, without `file` and `name`. False if the descriptor is no stand-in. */
MUST_USE bool standin_of_caller(struct call *c, int fd, struct standin *out);
MUST_USE bool standin_of_borrowed(struct call *c, int fd, struct standin *out);

const struct standin_option *standin_option(const struct standin *s, int level, int name);
bool standin_is_v6_only(const struct standin *s);
void standin_free(struct standin *s);

/* Checks that the address suits the socket, as the kernel would. */
MUST_USE int standin_place(const struct standin *s, const struct socket_address *a,
                           struct place *out);

ino_t inode_of(int fd);
